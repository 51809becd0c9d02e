// Users, properties, lists and matches, with a browser and a native member in each room.

import assert from "node:assert/strict";
import { generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { inEachBrowser } from "./support/browsers.js";
import { startNative } from "./support/native.js";
import { eventsOf, loadClient, openClient, openPlayer } from "./support/players.js";
import { expectEventually, startServer, until } from "./support/system.js";

const stateOf = (native) => native.answer("state", "state");
/** "ok", or the code that a native player's request is refused with. */
const ask = async (native, command) => (await native.answer(command, "response")).error ?? "ok";
const refusalOf = (native) => until(() => native.events("closed")[0]?.reason);

/** Ann, in a browser, is the host. Nat is native. */
async function annAndNat(t, options = {}, flags = []) {
  const server = await startServer(t);
  const ann = await openPlayer(t, server.url(), { name: "Ann", ...options });
  const join = (name, ...flags) =>
    startNative(t, server.url(), name, ["--code", ann.code, ...flags]);
  const nat = await join("Nat", ...flags);
  await until(() => ann.evaluate(() => room.isHost && room.players.length === 2));
  return { server, ann, nat, join };
}

inEachBrowser("a lobby", 4, (test) => {
  test("a user comes from a secret, which the browser keeps and nobody sees", async (t) => {
    const { server, ann, nat } = await annAndNat(t, { identity: "hush" }, ["--identity", "hush"]);
    const users = await ann.evaluate(() => room.players.map((it) => it.user));
    assert.deepEqual(users, Array(2).fill((await stateOf(nat)).players[ann.id].user));
    assert(users[0] && !users[0].includes("hush"));

    const tab = await openClient(t, server.url(), { ownPage: true });
    const userOf = (code) =>
      lanternfish.joinRoom({ ...entry, name: "Bo", code }).then((it) => it.me.user);
    const first = await tab.evaluate(userOf, ann.code);
    await tab.reload();
    await loadClient(tab, server.url());
    assert.equal(await tab.evaluate(userOf, ann.code), first);
    assert.notEqual(first, users[0]);
  });

  test("a token names its user and its room, and one from a fast clock says so", async (t) => {
    const { publicKey, privateKey } = generateKeyPairSync("ed25519");
    const public_key = publicKey
      .export({ type: "spki", format: "der" })
      .subarray(-32)
      .toString("base64");
    const server = await startServer(t, {
      config: { security: { connect_token: { public_key } } },
    });
    const token = (claims, seconds = 300) => {
      const exp = Math.floor(Date.now() / 1000) + seconds;
      const json = JSON.stringify({ app_id: "default", exp, nonce: randomUUID(), ...claims });
      const signed = `sfct_v1.${Buffer.from(json).toString("base64url")}`;
      return `${signed}.${sign(null, Buffer.from(signed), privateKey).toString("base64url")}`;
    };
    const ann = await openClient(t, server.url());
    const enterWith = (token, code) =>
      enter("joinOrCreateRoom", { name: "Ann", code, connectToken: () => token }).then(
        () => room.me.user,
        (error) => `${error.code}: ${error.message}`,
      );
    assert.match(
      await ann.evaluate(enterWith, token({}, 900), "OURS"),
      /^CONNECT_TOKEN_INVALID.*clock/,
    );
    const claims = { sub: "ann@game", room: "OURS" };
    assert.match(await ann.evaluate(enterWith, token(claims), "THEIRS"), /^CONNECT_TOKEN_INVALID/);
    assert.equal(await ann.evaluate(enterWith, token(claims), "OURS"), "ann@game");
    // Her token is spent, and she needs no other to resume.
    await ann.evaluate(() => roomSocket.close(4100));
    await ann.evaluate(() => room.setProperties({ resumed: true }));
    await startNative(t, server.url(), "Ann again", ["--code", "OURS", "--token", token(claims)]);
    await expectEventually(() => eventsOf(ann, "close"), ["REPLACED"]);
  });

  test("a kick and a ban show their reason, and a ban holds for the user", async (t) => {
    const { ann, nat, join } = await annAndNat(t, {}, ["--identity", "nat"]);
    await ann.evaluate(() => room.kick(room.players[1], "Too quick"));
    assert.match(await refusalOf(nat), /Too quick/);
    const again = await join("Nat", "--identity", "nat");
    await ann.evaluate((id) => room.ban(id, "Much too quick"), again.id);
    assert.match(await refusalOf(again), /Much too quick/);
    assert.match(await refusalOf(await join("Other name", "--identity", "nat")), /ban/i);
    await ann.evaluate((id) => room.unban(id), again.id);

    const heir = await join("Nat", "--identity", "nat");
    await until(() =>
      ann.evaluate((id) => outcome(() => room.transferHost(id)).then((it) => it === "ok"), heir.id),
    );
    await until(() => heir.events("authority").some((it) => it.mine));
    assert.equal(await ask(heir, `ban ${ann.id} Your turn`), "ok");
    await expectEventually(() => eventsOf(ann, "close"), ["BANNED"]);
    assert.equal(await ann.evaluate(() => reason), "Your turn");
    const rejoin = (name, code) => outcome(() => enter("joinRoom", { name, code }));
    assert.equal(await ann.evaluate(rejoin, "Ann", ann.code), "BANNED");
    assert.equal(await ann.evaluate(rejoin, "Bo", ann.code), "ok");
  });

  test("a ban keeps the address out too if the host asks", async (t) => {
    const { ann, nat, join } = await annAndNat(t);
    await ann.evaluate((id) => room.ban(id, "", { address: true }), nat.id);
    assert.match(await refusalOf(await join("Nat", "--identity", "another")), /ban/i);
  });

  test("properties are written by their owners, in one order, and a joiner has them", async (t) => {
    const first = { properties: { map: "reef", old: 1 }, playerProperties: { team: "red" } };
    const { server, ann, nat } = await annAndNat(t, first);
    const state = await stateOf(nat);
    assert.deepEqual([state.properties, state.players[ann.id].properties], Object.values(first));
    await ann.evaluate(() =>
      room.on("properties", ({ player, changes }) =>
        events.push(["wrote", [player?.name ?? "room", changes]]),
      ),
    );
    assert.equal(await ask(nat, 'player_properties {"team":"blue"}'), "ok");
    assert.equal(await ask(nat, 'properties {"map":"mine"}'), "NOT_ROOM_AUTHORITY");
    const outcomes = await ann.evaluate(() => {
      const keys = (count) => Object.fromEntries(Array.from({ length: count }, (_, it) => [it, 1]));
      const writes = [
        () => room.setProperties({ map: "trench", old: null }, { expected: { map: "reef" } }),
        () => room.setProperties({ map: "shoal" }, { expected: { map: "reef" } }),
        () => room.setProperties(keys(64)),
        () => room.setProperties({ big: "x".repeat(16 * 1024) }),
        () => room.setPlayerProperties(keys(16)),
        () => room.setPlayerProperties({ big: "x".repeat(2048) }),
        () => room.setProperties([]),
      ];
      return Promise.all(writes.map(outcome));
    });
    const tooMuch = Array(4).fill("INVALID_PROPERTIES");
    assert.deepEqual(outcomes, ["ok", "PROPERTY_CONFLICT", ...tooMuch, "INVALID_OPTION"]);
    assert.deepEqual(await eventsOf(ann, "wrote"), [
      ["Nat", { team: "blue" }],
      ["room", { map: "trench", old: null }],
    ]);
    await expectEventually(async () => (await stateOf(nat)).properties, { map: "trench" });

    await ann.evaluate(() => room.on("join", (it) => events.push(["came with", it.properties])));
    const bo = await openClient(t, server.url());
    const seen = await bo.evaluate(async (code) => {
      await enter("joinRoom", { name: "Bo", code, playerProperties: { team: "green" } });
      return [room.properties.map, ...room.players.map((it) => it.properties.team)];
    }, ann.code);
    assert.deepEqual(seen, ["trench", "green", "red", "blue"]);
    await expectEventually(() => eventsOf(ann, "came with"), [{ team: "green" }]);
  });

  test("a list shows public rooms that can be joined, with only their listed properties", async (t) => {
    const open = { public: true, maxPlayers: 3, properties: { mode: "horde", level: 3 } };
    const { ann, nat, join } = await annAndNat(t, open);
    const list = (options) =>
      ann.evaluate((it) => lanternfish.listRooms({ ...entry, ...it }), options);
    const codes = async (options) => (await list(options)).map((it) => it.code);
    await ann.evaluate(async () => {
      await room.setProperties({ secret: 1 });
      await lanternfish.createRoom({ ...entry, name: "Private", properties: { mode: "horde" } });
    });
    const [{ code, players, maxPlayers, properties }, ...others] = await list({});
    assert.deepEqual(
      [code, players, maxPlayers, properties, others],
      [nat.code, 2, 3, open.properties, []],
    );
    assert.deepEqual(await codes({ match: { mode: ["duel", "horde"], level: { min: 3 } } }), [
      code,
    ]);
    for (const options of [
      { match: { level: { max: 2 } } },
      { match: { secret: 1 } },
      { version: "2" },
    ]) {
      assert.deepEqual(await codes(options), []);
    }
    await assert.rejects(list({ match: { level: { least: 1 } } }));
    await ann.evaluate(() => room.setOptions({ listed: ["secret"] }));
    assert.deepEqual((await list({}))[0].properties, { secret: 1 });
    await join("Third");
    assert.deepEqual([await codes({}), await codes({ all: true })], [[], [code]]);

    const pages = await ann.evaluate(async () => {
      await lanternfish.createRoom({ ...entry, name: "Bo", public: true });
      const first = await lanternfish.listRooms({ ...entry, all: true, limit: 1 });
      const rest = await lanternfish.listRooms({ ...entry, all: true, cursor: first.next });
      return [first.length, rest.length, first[0].code !== rest[0].code, rest.next ?? "end"];
    });
    assert.deepEqual(pages, [1, 1, true, "end"]);
  });

  test("a quick match takes the fullest room that fits, and passes over closed ones", async (t) => {
    const server = await startServer(t);
    const horde = { mode: "horde" };
    const nat = await startNative(t, server.url(), "Nat", ["--match", JSON.stringify(horde)]);
    const ann = await openPlayer(t, server.url(), { how: "quickMatch", name: "Ann", match: horde });
    assert.equal(ann.code, nat.code);
    assert.deepEqual(await ann.evaluate(() => room.properties), horde);
    const found = await ann.evaluate(async (properties) => {
      const as = (name, more) => ({ ...entry, name, identity: name, match: properties, ...more });
      const { createRoom, quickMatch } = lanternfish;
      const small = await createRoom(as("Bo", { public: true, properties }));
      const label = ({ code }) =>
        ({ [room.code]: "fullest", [small.code]: "small" })[code] ?? "new";
      const cy = await quickMatch(as("Cy"));
      await cy.leave();
      const cyAgain = await quickMatch(as("Cy"));
      await small.setPassword("hush");
      const party = { id: "friends", size: 7 };
      const friends = await Promise.all(["Di", "Ed"].map((it) => quickMatch(as(it, { party }))));
      const duel = await quickMatch(as("Flo", { match: { mode: "duel" } }));
      return [...[cy, cyAgain, friends[0], duel].map(label), friends[0].code === friends[1].code];
    }, horde);
    assert.deepEqual(found, ["fullest", "small", "new", "new", true]);

    assert.equal(await ask(nat, "start_now"), "ok");
    const late = await startNative(t, server.url(), "Late", ["--match", JSON.stringify(horde)]);
    assert.notEqual(late.code, nat.code);
  });

  test("a chosen code works, and only equal versions meet", async (t) => {
    const server = await startServer(t);
    const options = { game: "coop-1.2.0", version: "1.2.0", name: "Ann", code: "friday-night" };
    const ann = await openPlayer(t, server.url(), { how: "joinOrCreateRoom", ...options });
    const join = (version) =>
      startNative(
        t,
        server.url(),
        "Nat",
        ["--code", "Friday-Night", "--version", version],
        options.game,
      );
    assert.equal((await join("1.2.0")).code, ann.code);
    assert.match(await refusalOf(await join("1.3.0")), /1\.2\.0.*1\.3\.0|1\.3\.0.*1\.2\.0/);
    const newer = (it) =>
      outcome(() => lanternfish.joinOrCreateRoom({ ...entry, ...it, version: "2" }));
    assert.equal(await ann.evaluate(newer, options), "VERSION_MISMATCH");
  });

  test("the host locks, starts and ends, and a second match runs on the same clock", async (t) => {
    const { ann, nat, join } = await annAndNat(t, { properties: { map: "reef" } });
    await ann.evaluate(() => room.setOptions({ locked: true }));
    assert.match(await refusalOf(await join("Late")), /locked/);
    assert.equal(await ann.evaluate(() => outcome(() => room.start())), "GAME_START_NOT_READY");
    const code = await ann.evaluate(async () => {
      await room.setReady();
      await room.start({ force: true });
      await room.regenerateCode();
      await room.end();
      return room.code;
    });
    await until(() => nat.events("ended").length === 1);
    const state = await stateOf(nat);
    assert.deepEqual([state.code, state.started, state.properties], [code, false, { map: "reef" }]);
    assert.equal(await ann.evaluate(() => room.me.isReady), false);

    const now = () => ann.evaluate(() => room.time());
    const [before, { time_ms: between }, after] = [await now(), await stateOf(nat), await now()];
    // Each estimate is within half of its best round trip, which a busy machine lengthens.
    const slack = process.env.TIMED ? 5 : 500;
    assert(before - slack < between && between < after + slack, `${[before, between, after]}`);
    await ann.evaluate(() => room.transferHost(room.players[1]));
    await until(() => nat.events("authority").some((it) => it.mine));
    assert.equal(await ask(nat, "start_now"), "ok");
    await until(() => ann.evaluate(() => room.isStarted));
    const [matches, startedAt] = await ann.evaluate(() => [room.matches, room.startedAt]);
    assert(matches === 2 && startedAt > after - slack && startedAt < (await now()) + slack);
    assert.equal(await ask(nat, "end"), "ok");
    await expectEventually(async () => (await eventsOf(ann, "end")).length, 2);
    assert.equal((await eventsOf(ann, "start")).length, 2);
  });
});
