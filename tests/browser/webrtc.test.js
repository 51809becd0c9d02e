import assert from "node:assert/strict";
import { closePage, inEachBrowser } from "./support/browsers.js";
import { startNative } from "./support/native.js";
import {
  countAloud,
  eventsOf,
  expectPaths,
  heard,
  openClient,
  openPlayer,
  startGame,
} from "./support/players.js";
import {
  DRIVERS,
  expectEventually,
  firewall,
  startServer,
  startTurn,
  timed,
  until,
} from "./support/system.js";

const offersOf = (pages) => Promise.all(pages.map((page) => page.evaluate(() => offers)));
const sum = (counts) => counts.reduce((a, b) => a + b);

async function expectAllToHearAll(pages) {
  for (const page of pages) await page.evaluate(() => room.broadcast(`from ${room.me.name}`));
  for (const page of pages) {
    for (const { name } of pages.filter((other) => other !== page)) {
      await expectEventually(() => heard(page, name), [`from ${name}`]);
    }
  }
}

inEachBrowser("WebRTC links", 2, (test) => {
  for (const driver of DRIVERS) {
    test(`three pages form a mesh, and then a star, with our STUN alone (${driver})`, async (t) => {
      const config = { session: { game_topology_mappings: { star: "host" } } };
      const server = await startServer(t, { driver, config });
      const stunAnswers = firewall(t, `udp sport ${server.udp} @th,64,16 0x0101 counter`);
      const pages = await startGame(t, server.url(), ["Ann", "Bo", "Cy"]);
      const [ann, bo, cy] = pages;
      await expectPaths(ann, { Bo: "direct", Cy: "direct" });
      await expectPaths(bo, { Ann: "direct", Cy: "direct" });
      await expectPaths(cy, { Ann: "direct", Bo: "direct" });
      await expectAllToHearAll(pages);
      assert.equal(sum(await offersOf(pages)), 3);
      for (const page of pages) {
        const urls = () =>
          connections.map((it) => it.getConfiguration().iceServers.flatMap((it) => it.urls));
        assert.deepEqual(
          await page.evaluate(urls),
          Array(2).fill([`stun:127.0.0.1:${server.udp}`]),
        );
      }
      await until(() => stunAnswers.counted() > 0);

      let code;
      for (const page of pages) {
        code = await page.evaluate(
          async ([name, code]) => {
            await room.leave();
            Object.assign(window, { offers: 0, inbox: {}, events: [] });
            await enter(code ? "joinRoom" : "createRoom", { game: "star", name, code });
            if (room.isHost) room.on("ready", (ids) => ids.length === 3 && room.start());
            room.setReady();
            return room.code;
          },
          [page.name, code],
        );
      }
      await expectPaths(ann, { Bo: "direct", Cy: "direct" });
      await expectPaths(bo, { Ann: "direct", Cy: "relay" });
      await expectPaths(cy, { Ann: "direct", Bo: "relay" });
      await expectAllToHearAll(pages);
      assert.deepEqual(await offersOf(pages), [0, 1, 1]);

      await closePage(ann);
      await expectPaths(bo, { Cy: "direct" });
      assert.deepEqual(await eventsOf(cy, "host"), ["Bo"]);
    });
  }

  test("a broken link loses and doubles nothing, and the others stay direct", async (t) => {
    const server = await startServer(t);
    const [ann, bo] = await startGame(t, server.url(), ["Ann", "Bo"]);
    await expectPaths(ann, { Bo: "direct" });
    const cy = await openPlayer(t, server.url(), { name: "Cy", code: ann.code });
    const pages = [ann, bo, cy];
    await expectPaths(cy, { Ann: "direct", Bo: "direct" });
    await expectPaths(ann, { Bo: "direct", Cy: "direct" });
    await expectPaths(bo, { Ann: "direct", Cy: "direct" });
    assert.equal(sum(await offersOf(pages)), 3, "the new plan kept the first link");

    for (const page of pages) await page.evaluate(() => events.splice(0));
    const stops = await Promise.all(pages.map(countAloud));
    await until(async () => (await heard(bo, "Ann")).length > 10);
    // One direction alone, which is the harder break to notice. Ann's first connection is to Bo.
    const sdp = await ann.evaluate(() => connections[0].localDescription.sdp);
    const ports = [...sdp.matchAll(/ udp \d+ \S+ (\d+) typ/gi)].map((it) => it[1]);
    const block = firewall(t, `udp sport { ${ports} } drop`);
    await expectPaths(ann, { Bo: "relay", Cy: "direct" });
    await expectPaths(bo, { Ann: "relay", Cy: "direct" });
    const sentSoFar = await ann.evaluate(() => count);
    await until(async () => (await heard(bo, "Ann")).length > sentSoFar + 10);
    block.remove();
    await expectPaths(ann, { Bo: "direct", Cy: "direct" });

    for (const [index, sender] of pages.entries()) {
      const sent = await stops[index]();
      for (const page of pages.filter((it) => it !== sender)) {
        await expectEventually(() => heard(page, sender.name), sent);
      }
    }
    assert.equal(await cy.evaluate(() => connections.length), 2);
    // On a busy machine any link may measure worse than the relay for a while.
    if (process.env.TIMED) assert.deepEqual(await eventsOf(cy, "path"), []);
  });

  test("a pair that may only use TURN connects through coturn with our credentials", async (t) => {
    const coturn = await startTurn(t, "127.0.0.1", t.browser === "firefox" ? 3478 : 5349);
    const server = await startServer(t, { config: { turn: coturn.config } });
    const rtc = { iceTransportPolicy: "relay" };
    const pages = await startGame(t, server.url(), ["Ann", "Bo"], { rtc });
    await expectPaths(pages[0], { Bo: "turn" });
    await expectPaths(pages[1], { Ann: "turn" });
    await expectAllToHearAll(pages);
    const id = await pages[0].evaluate(() => room.me.id);
    await coturn.line(new RegExp(`user <\\d+:${id}>.*ALLOCATE processed, success`));
  });

  test("a link may open before the relay is reached, and nothing sent on it is lost", async (t) => {
    const server = await startServer(t);
    const [ann] = await startGame(t, server.url(), ["Ann"]);
    await ann.evaluate(() =>
      room.on("path", (player) => player.path === "direct" && room.send(player, "early")),
    );
    const bo = await openClient(t, server.url());
    await bo.evaluate((code) => {
      // Holds back the request for a seat, which the client repeats.
      const send = WebSocket.prototype.send;
      WebSocket.prototype.send = function (message) {
        if (typeof message === "string" || window.mayRequest) send.call(this, message);
      };
      enter("joinRoom", { name: "Bo", code });
    }, ann.code);
    await expectPaths(ann, { Bo: "direct" });
    await bo.evaluate(() => {
      window.mayRequest = true;
    });
    await expectEventually(() => heard(bo, "Ann"), ["early"]);
    assert.equal(sum(await offersOf([ann, bo])), 1);
  });

  test("pages link in the lobby, and in a public room only those that ask", async (t) => {
    const server = await startServer(t);
    const ann = await openPlayer(t, server.url(), { name: "Ann", direct: true });
    const join = (name, options) =>
      openPlayer(t, server.url(), { name, code: ann.code, ...options });
    const [bo, cy] = [await join("Bo"), await join("Cy", { direct: false })];
    await expectPaths(ann, { Bo: "direct", Cy: "relay" });
    await ann.evaluate(() => room.setOptions({ public: true }));
    await expectPaths(bo, { Ann: "relay", Cy: "relay" });

    await ann.evaluate(() => room.setOptions({ public: false }));
    const [di, ed] = [await join("Di"), await join("Ed", { direct: true })];
    await ann.evaluate(() => room.start({ force: true }));
    await expectPaths(ann, { Bo: "relay", Cy: "relay", Di: "relay", Ed: "direct" });
    await expectAllToHearAll([ann, bo, cy, di, ed]);
    const states = (page) => page.evaluate(() => connections.map((it) => it.signalingState));
    assert.deepEqual(await Promise.all([bo, cy, di].map(states)), [["closed"], [], []]);
  });

  test("a page and a native player send large messages over a link that loses packets", async (t) => {
    const server = await startServer(t);
    const ann = await openPlayer(t, server.url(), { name: "Ann" });
    const bo = await startNative(t, server.url(), "Bo", [
      "--direct",
      "private",
      "--code",
      ann.code,
    ]);
    await expectPaths(ann, { Bo: "direct" });
    await expectEventually(bo.peerPath, "direct");
    const sdp = await ann.evaluate(() => connections[0].remoteDescription.sdp);
    const [, port] = sdp.match(/ udp \d+ \S+ (\d+) typ/i);
    firewall(
      t,
      ...["sport", "dport"].map((end) => `udp ${end} ${port} numgen random mod 100 < 2 drop`),
      // The relay passes pings, and nothing long.
      `udp dport ${server.udp} udp length > 1000 drop`,
    );
    const [text, began] = ["0123456789".repeat(30_000), performance.now()];
    bo.tell(`send ${text}`);
    await ann.evaluate((text) => room.broadcast(text), text);
    await until(async () => (await heard(ann, "Bo"))[0] === text && bo.heard(ann.id)[0] === text);
    timed(t, "300 kB had crossed each way", performance.now() - began, 3000);
  });

  test("a link that never opens delays nothing", async (t) => {
    const server = await startServer(t);
    const rtc = { iceTransportPolicy: "relay" };
    const pages = await startGame(t, server.url(), ["Ann", "Bo"], { rtc });
    await until(async () => sum(await offersOf(pages)) > 0);
    await expectAllToHearAll(pages);
    await expectPaths(pages[0], { Bo: "relay" });
  });
});
