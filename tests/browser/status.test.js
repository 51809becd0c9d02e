import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { fill, inEachBrowser, openPage, textOf } from "./support/browsers.js";
import { hostSession, joinRoom, takeSeat } from "./support/sockets.js";
import {
  DEADLINE_MS,
  expectEventually,
  LANTERNFISH,
  scratch,
  start,
  startServer,
  until,
} from "./support/system.js";

const [TOKEN, API_TOKEN] = ["pässword 1", "0123456789abcdef"];
const MARKUP = "<img src=x onerror=a()>";
const GAME_PACKET = 0x10;
const [WIDE, PHONE] = [
  { width: 1280, height: 800 },
  { width: 360, height: 740 },
];
const CONFIG = {
  security: { metrics_auth_token: TOKEN, api_token: API_TOKEN },
  neon: { max_sessions: 6, peer_timeout_secs: 12 },
  websocket: { pong_timeout_secs: 60 },
  logging: { level: "off" },
};

const textsOf = (page, selector) => page.$$eval(selector, (all) => all.map((it) => it.textContent));
const titlesOf = (page) => textsOf(page, "#members h3");
/** Waits until an element's text matches, and gives the match. */
const see = (page, selector, pattern) =>
  until(async () =>
    (await textsOf(page, selector)).map((it) => it.match(pattern)).find(Boolean),
  ).catch(async () =>
    assert.fail(`no ${selector} has ${pattern}: ${await textsOf(page, selector)}`),
  );
/** Whether all of the first such element is in the window, and all of its text in it. */
const isInView = (page, selector) =>
  page.$eval(selector, (it) => {
    const { top, left, bottom, right, width } = it.getBoundingClientRect();
    const isWhole = width > 0 && it.scrollWidth <= Math.ceil(width);
    return isWhole && top >= 0 && left >= 0 && bottom <= innerHeight && right <= innerWidth;
  });

const coloursOf = (page) =>
  page.$$eval("#messages figcaption span", (keys) =>
    Object.fromEntries(keys.map((it) => [it.textContent.split(" ")[0], it.style.color])),
  );

async function find(page, text, ...titles) {
  await fill(page, "#find", text);
  await until(async () => (await textOf(page, "#found")).includes(`“${text}”`));
  assert.deepEqual(await titlesOf(page), titles);
}

async function enter(page, token) {
  await fill(page, "#token", token);
  await page.keyboard.press("Enter");
}

/** Each is a test of its own. They run in order on one busy server, which the last ones stop. */
const STEPS = {
  async "it needs the token"({ page }) {
    await enter(page, "wrong");
    await see(page, "#problem", /not this server’s token/);
    assert.deepEqual(await titlesOf(page), []);
    await enter(page, TOKEN);
    await see(page, "#state", /^Serving/);
    await see(page, "#limits div", /^Rooms1,000 of 100,000/);
    await see(page, "#messages figcaption", /^rooms \S+$/);
    page.firstColours = await coloursOf(page);
  },

  async "a game is found by anything that an operator knows of it"({ t, server, page }) {
    await joinRoom(t, server, "FINDME", MARKUP, { member: true, from: "127.0.0.5" });
    await hostSession(t, server, 7, "127.0.0.6");
    await find(page, "findme", "test/FINDME");
    const user = await textOf(page, "#members .user");
    for (const text of [
      "test/find-me",
      "https://play.example/#FINDME",
      "onerror",
      user,
      "127.0.0.5",
    ]) {
      await find(page, text, "test/FINDME");
    }
    await see(page, ".name", /^<img src=x onerror=a\(\)> host/);
    assert.equal((await page.$$("main img")).length, 0);
    await find(page, "Player 999", "test/R00999");
    await find(page, "127.0.0.6", "Session 7");
    await find(page, "nobody");
    await see(page, "#found", /No room or session matches/);
  },

  async "round trips are those of the game's path, as they are now"({ t, server, page }) {
    const host = await hostSession(t, server, 70_001);
    const seat = await takeSeat(
      t,
      server,
      await joinRoom(t, server, "LAGGED", "Lag", { member: true }),
    );
    await find(page, "70001", "Session 70001");
    host.delay = seat.delay = 400;
    const isSlow = async () => Number.parseInt(await textOf(page, ".trip.warn"), 10) >= 399;
    await until(isSlow);
    await find(page, "LAGGED", "test/LAGGED");
    await until(isSlow);
  },

  async "a stalled player is marked"({ t, server, page }) {
    const host = await hostSession(t, server, 70_002);
    const player = await joinRoom(t, server, "FROZEN", "In 70002");
    await find(page, "70002", "test/FROZEN", "Session 70002");
    await expectEventually(
      async () => (await textsOf(page, "#members .trip")).map((it) => it.endsWith("ms")),
      [true, true],
    );
    host.delay = null;
    player.socket.pause();
    await expectEventually(
      async () =>
        (await textsOf(page, ".notes")).map((it) => /^Stalled: silent for \d+ s$/.test(it)),
      [true, true],
    );
  },

  async "packets for an absent member count against it, and read whole on a phone"({
    t,
    server,
    page,
  }) {
    const ann = await takeSeat(
      t,
      server,
      await joinRoom(t, server, "ABSENT", "Ann", { member: true }),
    );
    const bo = await joinRoom(t, server, "ABSENT", "Bo with a very long name indeed", {
      member: true,
    });
    await find(page, "ABSENT", "test/ABSENT");
    // In bursts that fit a socket's buffer, and the limit on packets.
    for (let sent = 0; sent < 1292; sent += 68) {
      for (let packet = 0; packet < 68; packet++) ann.send(GAME_PACKET, bo.ticket.client_id, [0]);
      await sleep(70);
      await fetch(`${server.url()}health`);
    }
    await expectEventually(() => textsOf(page, ".drops"), ["0 dropped", "1,292 dropped"]);
    await page.setViewport(PHONE);
    assert(await isInView(page, ".drops.warn"));
    await fill(page, "#find", "");
    await see(page, "#totals tr", /away or has left unknown_destination.*1,292$/);
    assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
    await page.setViewport(WIDE);
  },

  async "a refusal has its time, address and code, and a noisy client hides no other"({
    t,
    server,
    page,
  }) {
    await joinRoom(t, server, "NOSUCH", "Cy", { from: "127.0.0.7", join_only: true });
    await fetch(`${server.url()}neon`, { headers: { origin: MARKUP } });
    const noisy = await joinRoom(t, server, "NOISE0", "Dee", {
      from: "127.0.0.8",
      join_only: true,
    });
    for (let attempt = 1; attempt <= 500; attempt++) {
      noisy.send("JoinRoom", { game_name: "test", room_code: `N${attempt}`, player_name: "Dee" });
    }
    noisy.join();
    noisy.join();
    await see(page, "#problems li", /test\/NOISE0Too many attempts.* 2 times since/);
    await see(
      page,
      "#problems li",
      /^\d\d:\d\d:\d\d refused Cy 127.0.0.7 test\/NOSUCH.*room_not_found/,
    );
    await see(page, "#problems li", /refused 127.0.0.1.*cors_origins.*<img src=x/);
    assert.equal((await page.$$("main img")).length, 0);
    await find(page, "no-such");
    assert.equal((await textsOf(page, "#problems li")).length, 1);
    assert.deepEqual(server.log, [], "none of this came from the log");
    noisy.socket.close();
    await fill(page, "#find", "");
    await see(page, "#totals td", /^Closed by the player’s game by_client/);
  },

  async "the state and the warnings stay in view, and every game is within reach"({
    t,
    server,
    page,
  }) {
    await hostSession(t, server, 9);
    assert(await isInView(page, "#problems li"));
    const first = await titlesOf(page);
    await page.evaluate(() => scrollTo(0, document.body.scrollHeight));
    assert((await page.evaluate(() => scrollY)) > 0 && (await isInView(page, "#state")));
    await page.click("#next");
    await see(page, "#found", /Page 2/);
    assert.equal(new Set([...first, ...(await titlesOf(page))]).size, 40);
    await page.click("[value=sessions]");
    await see(page, "#members h3", /^Session 9$/);
  },

  async "with the API's token it kicks, bans and closes, after a confirmation"({
    t,
    server,
    page,
  }) {
    const [eve, mal, ann] = [
      await joinRoom(t, server, "ABUSED", "Eve"),
      await joinRoom(t, server, "ABUSED", "Mal", { from: "127.0.0.9" }),
      await joinRoom(t, server, "ABUSED", "Ann"),
    ];
    await hostSession(t, server, 70_003);
    const told = eve.next("Error");
    const ask = async (selector, question) => {
      await page.click(selector);
      await see(page, "#question", question);
    };
    await find(page, "ABUSED", "test/ABUSED");
    await ask("article header button", /Close test\/ABUSED\?/);
    await page.click("#cancel");
    await ask(".player button", /Kick “Eve”/);
    await fill(page, "#reason", "Be kind");
    await fill(page, "#apiToken", TOKEN);
    await page.click("#proceed");
    await see(page, "#failure", /not this server’s API token/);
    assert.equal((await textsOf(page, "#members .player")).length, 3);
    await fill(page, "#apiToken", API_TOKEN);
    await page.click("#proceed");
    assert.equal((await told).data.error_code, "KICKED");

    await see(page, ".facts", /^2 of/);
    await ask(".player button + button", /Ban “Mal”/);
    await page.select("#scope", "Everyone at 127.0.0.9, from the whole server");
    await Promise.all([once(mal.socket, "close"), page.click("#proceed")]);
    assert.equal(
      (await joinRoom(t, server, "OTHER1", "Mal", { from: "127.0.0.9" })).answer,
      "RoomJoinFailed",
    );

    await see(page, ".facts", /^1 of/);
    await ask("article header button", /Close/);
    await Promise.all([once(ann.socket, "close"), page.click("#proceed")]);
    await see(page, "#found", /No room or session/);
    await find(page, "70003", "Session 70003");
    await ask("article header button", /End session 70003/);
    await page.click("#proceed");
    await see(page, "#found", /No room or session/);
    await fill(page, "#find", "");
  },

  async "the stalled host has left a record"({ page }) {
    await see(page, "#problems li", /lost session 70002, seat 1Silent for neon.peer_timeout_secs/);
  },

  async "a server at a limit says so, beside its processor's load"({ t, server, page }) {
    // A host that has not yet answered its ping gives way to a new one.
    let session = 100;
    await until(async () => !(await hostSession(t, server, session++)).isAccepted);
    await see(page, "#state.bad", /^Full: Neon sessions \(neon.max_sessions\)/);
    await see(page, "#limits .bad", /^Neon sessions6 of 6/);
    await see(page, "#limits div", /^Processor\d+% of \d+ worker/);
    await see(page, "#problems li", /session 1\d\dThe server is at neon.max_sessions/);
  },

  async "stale figures are marked, and charts keep their times, colours and outages"({
    server,
    page,
  }) {
    const outages = async () =>
      (await textsOf(page, "#messages .outage")).map((it) => Number(it.match(/\d+/)));
    server.child.kill("SIGSTOP");
    await see(page, "#state.bad", /No answer for ([5-9]|\d\d) s.*stale, from \d\d:\d\d:\d\d/);
    assert.equal(await page.$eval("main", (it) => getComputedStyle(it).filter), "grayscale(1)");
    server.child.kill("SIGCONT");
    await page.reload();
    await until(async () => (await outages()).some((seconds) => seconds >= 3));
    await until(() => page.$eval("#messages .line", (it) => /L.*M/.test(it.getAttribute("d"))));
    assert.match(await textOf(page, "#messages .time"), /^\d\d:\d\d$/);
    const { rooms, udp } = await coloursOf(page);
    assert(rooms === page.firstColours.rooms && udp && udp !== rooms);
  },

  async "refusals in a drain are shown"({ t, server, page }) {
    server.child.kill("SIGUSR1");
    await see(page, "#state.bad", /^Draining/);
    await assert.rejects(joinRoom(t, server, "LATE01", "Late", { from: "127.0.0.10" }), /503/);
    await see(page, "#problems li", /refused 127.0.0.10.*the server is draining/);
  },

  async "with the server down, the right token is not called wrong"({ server, page }) {
    await page.evaluate(() => sessionStorage.setItem("token", "wrong"));
    await see(page, "#problem", /not this server’s token/);
    server.child.kill("SIGKILL");
    await once(server.child, "exit");
    await enter(page, TOKEN);
    await see(page, "#problem", /^The server does not answer/);
    await server.startAgain();
    await see(page, "#state.good", /^Serving/);
  },
};

inEachBrowser("the status page", 2, (test) => {
  test("on a server with 1,000 rooms", async (t) => {
    const server = await startServer(t, { config: CONFIG });
    for (let batch = 0; batch < 1000; batch += 50) {
      const rooms = Array.from({ length: 50 }, (_, index) => `${batch + index}`);
      await Promise.all(
        rooms.map((it) => joinRoom(t, server, `R${it.padStart(5, "0")}`, `Player ${it}`)),
      );
    }
    const page = await openPage(t, `${server.url()}status/`, { viewport: WIDE });
    for (const [name, step] of Object.entries(STEPS)) {
      await t.test(name, { timeout: 2 * DEADLINE_MS }, (t) => step({ t, server, page }));
    }
  });

  test("it says whether games are kept", async (t) => {
    // With this signal ignored, a write past the limit on a file's size fails as on a full disk.
    const command = `trap '' XFSZ; LANTERNFISH__SECURITY__METRICS_AUTH_TOKEN=a exec "$@"`;
    const flags = ["--udp", "0", "--http", "0", "--state", scratch(t)];
    const server = start(t, "sh", ["-c", command, "sh", LANTERNFISH, ...flags]);
    const [, port] = await server.line(/Rooms.*:(\d+)/);
    const page = await openPage(t, `http://127.0.0.1:${port}/status#token=a`);
    await see(page, "#state.good", /games are kept/);
    execFileSync("prlimit", ["--pid", `${server.child.pid}`, "--fsize=0"]);
    await joinRoom(t, { port }, "UNKEPT", "Ann");
    await see(page, "#state.bad", /Games are not being kept/);
    await see(page, "#problems li", /warning.*Cannot write to the store/);
  });

  test("a generated token is shown on a terminal, as a link that opens the page", async (t) => {
    const onTerminal = "import pty, sys; pty.spawn(sys.argv[1:])";
    const command = [LANTERNFISH, "--udp", "0", "--http", "0"];
    const server = start(t, process.env.NEON_PYTHON, ["-c", onTerminal, ...command]);
    const [link] = await server.line(/http:\S+#token=[0-9a-f]{32}/);
    const page = await openPage(t, link);
    await see(page, "#state", /^Serving/);
    assert.doesNotMatch(page.url(), /token/);
    // Ctrl-C
    server.tell("\x03");
    await server.line(/stopped/);
  });
});
