import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { inEachBrowser } from "./support/browsers.js";
import {
  eventsOf,
  expectPaths,
  heard,
  numbers,
  openClient,
  openPlayer,
  startGame,
} from "./support/players.js";
import { expectEventually, scratch, startServer, until } from "./support/system.js";

inEachBrowser("a room", 2, (test) => {
  test("a code is read as people type it, and a wrong one is an error", async (t) => {
    const server = await startServer(t);
    const ann = await openPlayer(t, server.url(), { name: "Ann" });
    const page = await openClient(t, server.url());
    const outcome = (options) =>
      page.evaluate(
        (it) => enter("joinRoom", { name: "Bo", ...it }).catch((error) => error.code),
        options,
      );
    assert.equal(await outcome({ code: "000000" }), "ROOM_NOT_FOUND");
    assert.equal(await outcome({ code: "" }), "INVALID_ROOM_CODE");
    assert.equal(await outcome({ code: ann.code, server: "./nowhere" }), "UNREACHABLE");
    const typed = ` ${ann.code.slice(0, 3)}-${ann.code.slice(3)}\n`.toLowerCase();
    const bare = `127.0.0.1:${server.port}`;
    assert.equal(await outcome({ code: typed, name: " Bo ", server: bare }), ann.code);
    await expectPaths(ann, { Bo: "relay" });
  });

  test("messages flow from the moment of joining, whatever their size", async (t) => {
    const server = await startServer(t);
    const ann = await openPlayer(t, server.url(), { name: "Ann" });
    await ann.evaluate(() => room.on("join", (player) => room.send(player, "welcome")));
    const bo = await openPlayer(t, server.url(), { name: "Bo", code: ann.code });
    await expectEventually(() => heard(bo, "Ann"), ["welcome"]);

    const refusals = await bo.evaluate(() => {
      for (const message of ["", "é".repeat(128 * 1024), new Uint16Array([0, 0x6968]).subarray(1)])
        room.send(room.host, message);
      const tries = [
        () => room.broadcast("x".repeat(256 * 1024 + 1)),
        () => room.broadcast("x".repeat(1153), { reliable: false }),
        () => room.send("nobody", "x"),
        () => room.broadcast({ x: 1 }),
      ];
      return tries.map((attempt) => {
        try {
          return attempt();
        } catch (error) {
          return error.code ?? error.name;
        }
      });
    });
    assert.deepEqual(refusals, [
      "MESSAGE_TOO_LARGE",
      "MESSAGE_TOO_LARGE",
      "UNKNOWN_PLAYER",
      "TypeError",
    ]);
    await expectEventually(() => heard(ann, "Bo"), ["", "é".repeat(128 * 1024), "hi"]);

    await ann.evaluate(() => room.on("gamedata", ({ data }) => events.push(["gamedata", data])));
    await bo.evaluate(() => room.sendGameData([1, 2]));
    await expectEventually(() => eventsOf(ann, "gamedata"), [[1, 2]]);

    await bo.evaluate(() => {
      for (let count = 0; count < 200; count++) room.broadcast(`${count}`);
      return room.leave();
    });
    await expectEventually(async () => (await heard(ann, "Bo")).slice(3), numbers(200));
    await expectPaths(ann, {});
  });

  test("a full queue refuses a send, and loses nothing that it took", async (t) => {
    const server = await startServer(t);
    const [ann, bo] = await startGame(t, server.url(), ["Ann", "Bo"]);
    await expectPaths(ann, { Bo: "direct" });
    const outcome = await ann.evaluate(() => {
      let count = 0;
      try {
        for (; count < 5000; count++) room.broadcast(`${count}`);
      } catch (error) {
        return [count, error.code];
      }
    });
    assert.deepEqual(outcome, [4096, "BACKLOG"]);
    await expectEventually(() => heard(bo, "Ann"), numbers(4096));
  });

  test("a page gets its seat back although the first Reconnected is lost", async (t) => {
    // The browser would answer a ping, which a broken network would not.
    const server = await startServer(t, {
      config: { websocket: { server_ping_interval_secs: 0 } },
    });
    const [ann, bo] = await startGame(t, server.url(), ["Ann", "Bo"]);
    await expectPaths(bo, { Ann: "direct" });
    await bo.evaluate(() => {
      const send = WebSocket.prototype.send;
      window.attempts = 0;
      WebSocket.prototype.send = function (message) {
        if (`${message}`.includes('"hang up"')) return this.close();
        if (`${message}`.includes('"Reconnect"') && ++window.attempts === 1) this.onmessage = null;
        send.call(this, message);
      };
      room.sendGameData("hang up");
      room.broadcast("still here");
    });
    await expectEventually(() => eventsOf(bo, "connection"), [false, true]);
    assert((await bo.evaluate(() => window.attempts)) > 1);
    await expectEventually(() => heard(ann, "Bo"), ["still here"]);
  });

  test("another page takes over a seat with its credentials, and a kick is final", async (t) => {
    const security = { allowed_apps: [{ app_id: "ours", app_name: "Ours" }] };
    const server = await startServer(t, { config: { security } });
    const [ann, bo] = await startGame(t, server.url(), ["Ann", "Bo"], { appId: "ours" });
    await bo.evaluate(() => room.broadcast("before"));
    await until(async () => (await heard(ann, "Bo")).length === 1);

    const page = await openClient(t, server.url());
    const credentials = await bo.evaluate(() => room.credentials);
    const resume = (appId) =>
      page.evaluate((it) => enter("resumeRoom", it).catch((error) => error.code), {
        credentials,
        appId,
      });
    assert.equal(await resume("theirs"), "INVALID_APP_ID");
    assert.equal(await resume(undefined), ann.code);
    await page.evaluate(() => room.broadcast("after"));
    await expectEventually(() => heard(ann, "Bo"), ["before", "after"]);
    assert.deepEqual(await eventsOf(ann, "gap"), ["Bo"]);
    await expectEventually(() => eventsOf(bo, "close"), ["REPLACED"]);
    await expectPaths(ann, { Bo: "direct" });

    await ann.evaluate(() => {
      const operation = { type: "KickPlayer", data: { player_id: room.players[1].id } };
      room.request("RoomOperation", { operation_id: crypto.randomUUID(), operation });
    });
    await expectEventually(() => eventsOf(page, "close"), ["KICKED"]);
    assert.equal((await fetch(server.url())).status, 404, "the demo is for open servers");
  });
});

test("the npm package imports, with its types", (t) => {
  const folder = scratch(t);
  const run = (...command) =>
    execFileSync(command[0], command.slice(1), { cwd: folder, encoding: "utf8" });
  const source = new URL("../../cli/web/", import.meta.url).pathname;
  writeFileSync(`${folder}/package.json`, '{"type": "module"}');
  const tarball = run("npm", "pack", "--silent", source).trim();
  run("npm", "install", "--offline", "--silent", `./${tarball}`);
  assert(!existsSync(`${folder}/node_modules/lanternfish/demo`));
  const names = run(
    "node",
    "-e",
    'import("lanternfish").then((it) => console.log(Object.keys(it).join()))',
  );
  assert.equal(names.trim(), "LanternfishError,createRoom,joinRoom,joinSession,resumeRoom");
  writeFileSync(
    `${folder}/game.ts`,
    `import { createRoom } from "lanternfish";
    const room = await createRoom({ server: ".", game: "chess", name: "Ann" });
    room.on("message", ({ from, text }) => room.send(from, text.trim()));
    // @ts-expect-error
    room.on("massage", () => {});`,
  );
  run(`${source}node_modules/.bin/tsc`, "--strict", "--noEmit", "--module", "nodenext", "game.ts");
});
