import assert from "node:assert/strict";
import { fill, inEachBrowser, openPage, textOf } from "./support/browsers.js";
import { openPlayer } from "./support/players.js";
import { expectEventually, LANTERNFISH, start, startServer, until } from "./support/system.js";

const TOKEN = "pässword 1";
const MARKUP = "<img src=x onerror=a()>";
const rowsOf = (page, id) =>
  page.$$eval(`#${id} tr`, (rows) =>
    rows.map((row) => [...row.cells].map((cell) => cell.textContent)),
  );

inEachBrowser("the status page", 2, (test) => {
  test("the status page needs the token, and shows members, traffic and refusals as text", async (t) => {
    const config = {
      security: { metrics_auth_token: TOKEN },
    };
    const server = await startServer(t, { config });
    const player = await openPlayer(t, server.url(), { name: MARKUP });
    await player.evaluate(() => setInterval(() => room.broadcast("x", { reliable: false }), 20));
    const neon = (role, session) =>
      start(t, LANTERNFISH, [role, `127.0.0.1:${server.udp}`, "--session", session]);
    neon("host", "7");
    neon("join", "8");
    await fetch(`${server.url()}neon`, { headers: { origin: MARKUP } });

    const page = await openPage(t, `${server.url()}status/`);
    await fill(page, "#token", "wrong");
    await page.keyboard.press("Enter");
    await page.waitForSelector("#problem", { visible: true });
    assert.deepEqual(await rowsOf(page, "members"), []);
    await fill(page, "#token", TOKEN);
    await page.keyboard.press("Enter");

    const members = async () =>
      (await rowsOf(page, "members")).map((cells) => cells.join("|").replace(/[\d.]+ ms/, "RTT"));
    const room = [
      `test/${player.code} · 1 of 8 seats · 0 watching · in the lobby`,
      `${MARKUP} (host)|127.0.0.1|rooms + ws|RTT|0|`,
    ];
    const session = ["Session 7 · 1 seated · 0 waiting for the host", "Host|127.0.0.1|udp|RTT|0|"];
    await expectEventually(members, [...room, ...session]);
    await until(async () => /ws [1-9]/.test(await textOf(page, "#messages figcaption")));
    await until(async () => (await textOf(page, "#troubles")).includes("neon no_session"));
    assert((await textOf(page, "#warnings")).includes(MARKUP));
    assert.equal((await page.$$("main img")).length, 1, "only the logo");

    await fill(page, "#find", `test/${player.code.toLowerCase()}`);
    await expectEventually(members, room);
    await fill(page, "#find", "7");
    await expectEventually(members, session);
    server.child.kill("SIGKILL");
    await until(async () => (await textOf(page, "#state")).includes("stale"));
  });

  test("a generated token is shown on a terminal, as a link that opens the page", async (t) => {
    const onTerminal = "import pty, sys; pty.spawn(sys.argv[1:])";
    const command = [LANTERNFISH, "--udp", "0", "--http", "0"];
    const server = start(t, process.env.NEON_PYTHON, ["-c", onTerminal, ...command]);
    const [link] = await server.line(/http:\S+#token=[0-9a-f]{32}/);
    const page = await openPage(t, link);
    await until(async () => (await textOf(page, "#state")).startsWith("Serving"));
    assert.doesNotMatch(page.url(), /token/);
    // Ctrl-C
    server.tell("\x03");
    await server.line(/stopped/);
  });
});
