import assert from "node:assert/strict";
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
import { startProxy } from "./support/proxy.js";
import { expectEventually, scratch, startServer, until } from "./support/system.js";

inEachBrowser("a room", 4, (test) => {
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
    assert.equal(
      await outcome({ code: ann.code, server: `${server.url()}nowhere` }),
      "UNREACHABLE",
    );
    const typed = ` ${ann.code.slice(0, 3)}-${ann.code.slice(3)}\n`.toLowerCase();
    const bare = `127.0.0.1:${server.port}`;
    assert.equal(await outcome({ code: typed, name: " Bo ", server: bare }), ann.code);
    await expectPaths(ann, { Bo: "direct" });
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
        () => room.broadcast(new Uint8Array(16 * 1024 * 1024 + 1)),
        () => room.broadcast("x".repeat(16 * 1024 + 1), { reliable: false }),
        () => room.send("nobody", "x"),
        () => room.broadcast({ x: 1 }),
        () => room.broadcast("x", { relaible: false }),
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
      "INVALID_OPTION",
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

  test("a member that is away never blocks a broadcast, and alone gets a gap", async (t) => {
    const server = await startServer(t);
    const way = await startProxy(t, server);
    const [ann, bo] = await startGame(t, server.url(), ["Ann", "Bo"]);
    const cy = await openPlayer(t, way.url, { name: "Cy", code: ann.code });
    await expectPaths(ann, { Bo: "direct", Cy: "direct" });
    await ann.evaluate(() => room.broadcast("first"));
    await expectEventually(() => heard(cy, "Ann"), ["first"]);
    await cy.evaluate(() => {
      for (const connection of connections) connection.close();
    });
    const mend = way.refuse();
    await until(() => ann.evaluate(() => room.players[2].isAway));
    const refusal = await ann.evaluate(() => {
      const large = new Uint8Array(16 * 1024 * 1024);
      for (let count = 0; count < 5; count++) room.send(room.players[2], large);
      return outcome(() => room.broadcast("second"));
    });
    assert.equal(refusal, "ok");
    await expectEventually(() => heard(bo, "Ann"), ["first", "second"]);
    mend();
    await until(() => ann.evaluate(() => !room.players[2].isAway));
    await ann.evaluate(() => room.broadcast("third"));
    await expectEventually(() => eventsOf(cy, "gap"), ["Ann"]);
    assert.deepEqual(await eventsOf(bo, "gap"), []);
  });

  test("a join, a resume and a request each take effect once although answers are lost", async (t) => {
    const server = await startServer(t);
    const ann = await openClient(t, server.url());
    await ann.evaluate(async () => {
      const [send, toLose] = [WebSocket.prototype.send, ["JoinRoom", "RegenerateCode", "Resume"]];
      WebSocket.prototype.send = function (message) {
        send.call(this, message);
        if (!`${message}`.includes(`"${toLose[0]}"`)) return;
        toLose.shift();
        this.onmessage = () => this.close(4100);
      };
      await enter("createRoom", { name: "Ann", public: true });
      await room.regenerateCode();
      window.lost = 3 - toLose.length;
    });
    const [lost, code, listed] = await ann.evaluate(async () => {
      const rooms = await lanternfish.listRooms(entry);
      return [window.lost, room.code, rooms.map((it) => [it.code, it.players])];
    });
    assert.deepEqual([lost, listed, await eventsOf(ann, "code")], [3, [[code, 1]], [code]]);
  });

  test("whoever enters an emptied room is its host, with its checkpoint and every power", async (t) => {
    const server = await startServer(t);
    const ann = await openPlayer(t, server.url(), { name: "Ann", maxPlayers: 2 });
    const outcomes = await ann.evaluate(async () => {
      const deep = JSON.parse(`${"[".repeat(200)}${"]".repeat(200)}`);
      const states = ["x".repeat(300_000), deep, "x".repeat(200_000)];
      const outcomes = states.map((state) => outcome(() => room.saveCheckpoint(state)));
      await room.leave();
      return Promise.all([...outcomes, outcome(() => room.setReady())]);
    });
    assert.deepEqual(outcomes, ["MESSAGE_TOO_LARGE", "INVALID_INPUT", "ok", "NOT_IN_ROOM"]);
    const bo = await openPlayer(t, server.url(), { name: "Bo", code: ann.code });
    assert.equal(await bo.evaluate(() => room.checkpoint.length), 200_000);
    await until(() => bo.evaluate(() => room.isHost));

    // The room is full, so a seat that was not given up would refuse the next join.
    await ann.evaluate(async (code) => {
      for (let count = 0; count < 3; count++) {
        await enter("joinRoom", { name: "Ann", code });
        if (count < 2) await room.leave();
      }
    }, ann.code);
    const code = await bo.evaluate(() => room.regenerateCode().then(() => room.code));
    assert.notEqual(code, ann.code);
    await expectEventually(() => ann.evaluate(() => room.code), code);
    assert.equal(await ann.evaluate(() => outcome(() => room.end())), "NOT_ROOM_AUTHORITY");
    assert.equal((await eventsOf(ann, "error")).at(-1), "NOT_ROOM_AUTHORITY");
    await bo.evaluate(() => room.transferHost(room.players[1]));
    assert.deepEqual(await bo.evaluate(() => [room.isHost, room.host.name]), [false, "Ann"]);
    await until(() => ann.evaluate(() => room.isHost && room.checkpoint.length === 200_000));
  });

  test("what was sent before an end or a kick arrives first", async (t) => {
    const server = await startServer(t);
    const [ann, bo] = await startGame(t, server.url(), ["Ann", "Bo"], { topologies: [] });
    await bo.evaluate(() => {
      for (const name of ["end", "close"])
        room.on(name, () => events.push(["had", inbox.Ann.length]));
    });
    await until(() => ann.evaluate(() => room.isStarted));
    await ann.evaluate(async () => {
      room.broadcast("x".repeat(300_000));
      await room.end();
      room.broadcast("x".repeat(300_000));
      await room.kick(room.players[1], "Too good");
    });
    await expectEventually(() => eventsOf(bo, "had"), [1, 2]);
    assert.deepEqual(await eventsOf(bo, "close"), ["KICKED"]);
    assert.equal(await bo.evaluate(() => reason), "Too good");
    assert.deepEqual(await eventsOf(ann, "leave"), ["Bo"]);
    assert.equal(await ann.evaluate((id) => outcome(() => room.send(id, "late")), bo.id), "ok");
  });

  test("a name is any printable text, and need not be unique", async (t) => {
    const server = await startServer(t);
    const ann = await openPlayer(t, server.url(), { name: "Player", maxPlayers: 12 });
    const good = [
      "O'Brien",
      "Ada#1234",
      "Александр Иванович",
      "山田　太郎",
      "👩‍👩‍👧".repeat(32),
      "Player",
    ];
    const bad = ["", "a\u0007b", "a\u202Eb", "x".repeat(33)];
    const outcomes = await ann.evaluate(
      async (names, code) => {
        const outcomes = [];
        for (const name of names) {
          outcomes.push(await outcome(() => lanternfish.joinRoom({ ...entry, name, code })));
        }
        return outcomes;
      },
      [...good, ...bad],
      ann.code,
    );
    assert.deepEqual(outcomes, [...good.map(() => "ok"), ...bad.map(() => "INVALID_PLAYER_NAME")]);
    await expectEventually(() => eventsOf(ann, "join"), good);
  });

  test("a draining, a stopped and a restarted server are told apart", async (t) => {
    const first = await startServer(t);
    const ann = await openPlayer(t, first.url(), { name: "Ann" });
    const create = () => outcome(() => lanternfish.createRoom({ ...entry, name: "Bo" }));
    first.child.kill("SIGKILL");
    await expectEventually(() => eventsOf(ann, "connection"), [false]);
    assert.equal(await ann.evaluate(create), "UNREACHABLE");
    await ann.evaluate(() => {
      window.asked = outcome(() => room.setReady());
    });
    const second = await startServer(t, { port: first.port });
    await expectEventually(() => eventsOf(ann, "close"), ["SERVER_RESTARTED"]);
    assert.equal(await ann.evaluate(() => asked), "SERVER_RESTARTED");

    await ann.evaluate(() => events.splice(0) && enter("createRoom", { name: "Ann" }));
    second.child.kill("SIGTERM");
    const [{ deadline }] = await until(async () => {
      const warnings = await eventsOf(ann, "draining");
      return warnings.length > 0 && warnings;
    });
    assert(Math.abs(deadline - Date.now()) < 60_000);
    assert.equal(await ann.evaluate(create), "SERVER_DRAINING");
    second.child.kill("SIGTERM");
    await expectEventually(() => eventsOf(ann, "close"), ["SERVER_DRAINING"]);
  });

  test("a server that restarts with its games kept is only a pause", async (t) => {
    const flags = ["--state", scratch(t)];
    const first = await startServer(t, { flags });
    const [ann, bo] = await startGame(t, first.url(), ["Ann", "Bo"], { topologies: [] });
    await until(() => bo.evaluate(() => room.isStarted));
    await ann.evaluate(() => room.saveCheckpoint({ level: 1 }));
    first.child.kill("SIGTERM");
    await until(() => first.child.exitCode !== null);
    await expectEventually(() => eventsOf(ann, "connection"), [false]);
    await ann.evaluate(() => {
      room.broadcast("during");
      room.setProperties({ map: "reef" });
    });
    await startServer(t, { flags, port: first.port });
    await expectEventually(() => heard(bo, "Ann"), ["during"]);
    await expectEventually(() => bo.evaluate(() => room.properties), { map: "reef" });
    for (const name of ["leave", "gap", "end", "close"]) {
      assert.deepEqual([await eventsOf(ann, name), await eventsOf(bo, name)], [[], []]);
    }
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
