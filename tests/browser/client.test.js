// The parts of the client that need no browser and no server.

import assert from "node:assert/strict";
import { test } from "node:test";
import { toJson } from "../../cli/web/client/basics.js";
import { Checkpoints } from "../../cli/web/client/checkpoints.js";
import { Clock } from "../../cli/web/client/clock.js";
import * as lanternfish from "../../cli/web/client/lanternfish.js";
import { Lease } from "../../cli/web/client/lease.js";
import { Lobby } from "../../cli/web/client/lobby.js";
import { Requests } from "../../cli/web/client/requests.js";
import { routeUrl } from "../../cli/web/client/socket.js";

/** Replaces both clocks with the fields of the result. */
function fakeClocks(t) {
  const time = { steady: 0, wall: 0 };
  t.mock.method(performance, "now", () => time.steady);
  t.mock.method(Date, "now", () => time.wall);
  return time;
}

test("a server's address may be written as people write it", () => {
  for (const [server, expected] of [
    ["https://example.com", "https://example.com/v3/ws?crossplay"],
    [" wss://example.com/play/v2/ws ", "https://example.com/play/v3/ws?crossplay"],
    ["ws://example.com:81/neon?key=1", "http://example.com:81/v3/ws?crossplay&key=1"],
    ["HTTPS://Example.com:443/play/#ABC123", "https://example.com/play/v3/ws?crossplay"],
    [new URL("http://[::1]/play//"), "http://[::1]/play/v3/ws?crossplay"],
  ]) {
    assert.equal(routeUrl(server, "v3/ws?crossplay"), expected);
  }
});

test("an option that is unknown, missing or of the wrong kind is named", async () => {
  const calls = { ...lanternfish };
  const entry = { server: "http://127.0.0.1:1", game: "chess", name: "Ann" };
  for (const [call, options, message] of [
    ["createRoom", undefined, /options must be/],
    ["createRoom", { ...entry, maxplayers: 4 }, /no option maxplayers.*maxPlayers/],
    ["createRoom", { ...entry, maxPlayers: "4" }, /maxPlayers must be a whole number/],
    ["createRoom", { ...entry, name: undefined }, /name is missing/],
    ["createRoom", { ...entry, server: "ftp://example.com" }, /server must be an address/],
    ["createRoom", { ...entry, code: "OURS" }, /joinOrCreateRoom/],
    ["joinRoom", entry, /code is missing/],
    ["quickMatch", { ...entry, match: new Map() }, /match must be a plain object/],
    ["resumeRoom", { ...entry, credentials: "{}" }, /credentials must be/],
    ["listRooms", { ...entry, game: null }, /game is missing/],
    ["joinSession", { server: entry.server, name: "Ann", session: 0 }, /session must be/],
  ]) {
    await assert.rejects(calls[call](options), { code: "INVALID_OPTION", message });
  }
});

test("a new build does not resume a seat of the old one", async () => {
  const credentials = { app_id: "", player_id: "", room_id: "", auth_token: "", version: "1" };
  const resumed = lanternfish.resumeRoom({
    server: "http://127.0.0.1:1",
    version: "2",
    credentials,
  });
  await assert.rejects(resumed, { code: "VERSION_MISMATCH", message: /"1".*"2"/ });
});

test("JSON for the server has no half of an emoji, and is measured in bytes", () => {
  assert.deepEqual(JSON.parse(toJson(["🐟".slice(0, 1), "\\ud83d", "🐟"])), [
    "\ufffd",
    "\\ud83d",
    "🐟",
  ]);
  assert.equal(toJson("[".repeat(200)).length, 202);
  assert.equal(toJson("éé", 6), '"éé"');
  assert.throws(() => toJson("ééé", 6), { code: "MESSAGE_TOO_LARGE" });
});

test("a lease counts from the sending, by whichever clock has run further", (t) => {
  const [time, lease] = [fakeClocks(t), new Lease()];
  const first = lease.nextId();
  time.steady += 400;
  lease.heartbeatAnswered(first);
  assert.equal(lease.remaining, 2000);
  lease.pingAnswered(lease.nextId());
  assert.equal(lease.remaining, 2400);
  // The machine sleeps.
  time.wall += 60_000;
  assert.equal(lease.remaining, 0);
  lease.pingAnswered(lease.nextId());
  assert.equal(lease.remaining, 0, "a ping brings no news of the host");

  const early = lease.nextId();
  lease.giveUp();
  lease.heartbeatAnswered(early);
  assert.equal(lease.remaining, 0);
  lease.heartbeatAnswered(lease.nextId());
  assert.equal(lease.remaining, 2400);
});

test("the clock trusts the shortest round trip, follows a sleep and never runs backwards", (t) => {
  const [time, clock] = [fakeClocks(t), new Clock()];
  clock.measure(5090, 0, 100);
  time.steady = 100;
  assert.equal(clock.now(), 5140);
  clock.measure(5105, 100, 110);
  time.steady = 110;
  assert.equal(clock.now(), 5140);
  clock.measure(5390, 200, 400);
  time.steady = 400;
  assert.equal(clock.now(), 5400);
  clock.measure(65_450, 400, 500);
  time.steady = 500;
  assert.equal(clock.now(), 65_500);
});

function fakeServer() {
  const sent = [];
  const limits = { max_message_bytes: 1000 };
  const signaling = { isAccepted: true, limits, send: (text) => sent.push(JSON.parse(text).data) };
  return { sent, signaling, requests: new Requests(signaling) };
}

test("requests keep their order and ids, with at most 64 unanswered", async () => {
  const { sent, requests } = fakeServer();
  const answers = Array.from({ length: 70 }, (_, index) => requests.ask(index));
  requests.answered({ id: 1, error_code: "NO", reason: "no" });
  await assert.rejects(answers[0], { code: "NO" });
  assert.equal(sent.splice(0).length, 65);
  requests.resume();
  assert.deepEqual(
    [sent.length, sent[0], sent[63]],
    [64, { id: 2, request: 1 }, { id: 65, request: 64 }],
  );
  assert.throws(() => requests.ask("x".repeat(1000)), { code: "MESSAGE_TOO_LARGE" });
});

test("of the checkpoints that are saved during an outage, only the last is sent", async () => {
  const { sent, signaling, requests } = fakeServer();
  signaling.isAccepted = false;
  const answers = Array.from({ length: 5000 }, (_, index) => requests.save(`${index}`));
  signaling.isAccepted = true;
  requests.resume();
  assert.deepEqual(sent, [{ id: 1, request: { SaveCheckpoint: 4999 } }]);
  requests.answered({ id: 1 });
  await Promise.all(answers);
});

test("a host is not set back to a checkpoint of its own", () => {
  const checkpoints = new Checkpoints();
  assert(checkpoints.inherit({ level: 1 }));
  checkpoints.saved({ level: 2 }, '{"level":2}');
  assert(!checkpoints.inherit({ level: 1 }));
  assert.deepEqual(checkpoints.latest, { level: 2 });
  assert(checkpoints.inherit({ level: 3 }), "another was the host during the outage");
});

test("a snapshot after an outage gives the events that were missed", () => {
  const events = [];
  const lobby = new Lobby({
    emit: (name, it) => events.push([name, it?.changes]),
    players: () => [],
  });
  const snapshot = (matches, properties) =>
    lobby.handlers.Lobby({
      info: { ...lobby.info, matches, started_at_us: 1 },
      properties,
      members: [],
    });
  snapshot(1, { kept: [1], gone: 1 });
  events.length = 0;
  snapshot(2, JSON.parse('{"kept": [1], "__proto__": {}}'));
  const changes = JSON.parse('{"gone": null, "__proto__": {}}');
  assert.deepEqual(events, [
    ["properties", changes],
    ["end", undefined],
    ["start", undefined],
  ]);
  assert.deepEqual(Object.keys(lobby.properties), ["kept", "__proto__"]);
});
