// What can happen to a member, and what the others see of it. The server's settings are the defaults.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { closePage, inEachBrowser } from "./support/browsers.js";
import { startNative } from "./support/native.js";
import {
  block,
  countAloud,
  eventsOf,
  expectPaths,
  heard,
  loadClient,
  openClient,
  openPlayer,
  timeOf,
} from "./support/players.js";
import { startProxy } from "./support/proxy.js";
import { expectEventually, startServer, timed, until } from "./support/system.js";

/** Ann is the host, has saved a checkpoint and reaches the server by `way`. Bo watches. */
async function annAndBo(t, { ownPage } = {}) {
  const server = await startServer(t);
  const way = await startProxy(t, server);
  const ann = await openPlayer(t, way.url, { name: "Ann", ownPage });
  const bo = await openPlayer(t, server.url(), { name: "Bo", code: ann.code });
  await expectPaths(ann, { Bo: "direct" });
  await ann.evaluate(() => room.saveCheckpoint({ level: 1 }));
  return { server, way, ann, bo };
}

/** The events that tell of who is in the room and who is the host, in order. */
const story = (player) =>
  player.evaluate(() =>
    events
      .filter(([name]) => /^(join|leave|away|back|host|checkpoint|gap)$/.test(name))
      .map(([name, value]) => `${name} ${value.level ?? value}`),
  );
const INHERITED = ["checkpoint 1", "away Ann", "host Bo"];
/** One roster or two may bring a member's absence and its heir, so their order is open. */
const expectStory = (player, expected) =>
  expectEventually(async () => (await story(player)).sort(), expected.toSorted());
const isHost = (player) => player.evaluate(() => room.isHost);

/** Notes the first and the last time at which a player would have acted as the host. */
const watchHosting = (player) =>
  player.evaluate(() => {
    const look = () => {
      const before = Date.now();
      if (room.isHost) window.hosted = [window.hosted?.[0] ?? Date.now(), before];
    };
    setInterval(look, 10);
    look();
  });

async function expectNoOverlap(before, after) {
  const [first] = await until(() => after.evaluate(() => window.hosted));
  assert((await before.evaluate(() => hosted[1])) < first, "two acted as the host at once");
}

inEachBrowser("a member outlives its sockets", 24, (test) => {
  test("one that is away for 120 s leaves, and may still come back", async (t) => {
    const { way, ann, bo } = await annAndBo(t);
    const [began, mend] = [Date.now(), way.refuse()];
    const took = (await timeOf(bo, "leave", 200_000)) - began;
    assert(took > 110_000);
    timed(t, "an away member left", took, 125_000);
    mend();
    await expectEventually(() => eventsOf(bo, "join"), ["Ann"]);
    await expectPaths(ann, { Bo: "direct" });
    await ann.evaluate(() => room.setReady().then(() => room.broadcast("again")));
    await expectEventually(() => heard(bo, "Ann"), ["again"]);
  });

  test("a host that is blocked for over 30 s loses the role, and wakes to the truth", async (t) => {
    const { ann, bo } = await annAndBo(t, { ownPage: true });
    await Promise.all([ann, bo].map(watchHosting));
    const began = Date.now();
    assert.equal(await block(t, ann, 35_000), false);
    const took = (await timeOf(bo, "host")) - began;
    assert(took > 22_000);
    timed(t, "a blocked host's role moved", took, 34_000);
    await expectEventually(() => eventsOf(ann, "host"), ["Bo"]);
    await expectNoOverlap(ann, bo);
    // The relay dropped its path meanwhile.
    await expectStory(bo, [...INHERITED, "back Ann"]);
    await bo.evaluate(() => room.broadcast("awake?"));
    await expectEventually(() => heard(ann, "Bo"), ["awake?"]);
  });

  test("a host that loads a level for 20 s is away, and is still the host", async (t) => {
    const { ann, bo } = await annAndBo(t, { ownPage: true });
    await ann.evaluate(() => room.on("message", () => events.push(["as host", room.isHost])));
    await bo.evaluate(() => room.on("away", (ann) => room.send(ann, "while away")));
    const began = Date.now();
    await block(t, ann, 20_000);
    timed(t, "a blocked member was away", (await timeOf(bo, "away")) - began, 3000);
    await expectEventually(() => story(bo), ["away Ann", "back Ann"]);
    await expectEventually(() => eventsOf(ann, "as host"), [true]);
    assert.deepEqual(await story(ann), ["join Bo"]);
  });

  test("a closed page is away at once, and leaves after 10 s", async (t) => {
    const { ann, bo } = await annAndBo(t, { ownPage: true });
    const began = Date.now();
    await closePage(ann);
    timed(t, "a closed page's role moved", (await timeOf(bo, "host")) - began, 1500);
    assert((await timeOf(bo, "leave")) - began > 9900);
    await expectStory(bo, [...INHERITED, "leave Ann"]);
  });

  test("a host whose connections die gives way, and is back soon after a 10 s outage", async (t) => {
    const { way, ann, bo } = await annAndBo(t);
    await Promise.all([ann, bo].map(watchHosting));
    const stop = await countAloud(bo);
    const [began, mend] = [Date.now(), way.refuse()];
    await ann.evaluate(() => {
      window.asked = Promise.all([
        outcome(() => room.setReady()),
        outcome(() => room.saveCheckpoint({ level: 2 })),
      ]);
    });
    timed(t, "a dead host's role moved", (await timeOf(bo, "host")) - began, 3000);
    await sleep(began + 10_000 - Date.now());
    const [mended, before] = [Date.now(), (await heard(ann, "Bo")).length];
    mend();
    await until(async () => (await heard(ann, "Bo")).length > before);
    await until(() => ann.evaluate(() => room.isConnected));
    timed(t, "it was back from refused connections", Date.now() - mended, 2000);
    assert.deepEqual(await ann.evaluate(() => asked), ["ok", "NOT_ROOM_AUTHORITY"]);
    await expectStory(bo, [...INHERITED, "back Ann"]);
    await expectEventually(() => heard(ann, "Bo"), await stop());
    await expectNoOverlap(ann, bo);
  });

  test("a host whose network vanishes stops acting before its heir starts", async (t) => {
    const { way, ann, bo } = await annAndBo(t);
    await Promise.all([ann, bo].map(watchHosting));
    const [began, mend] = [Date.now(), way.vanish()];
    timed(t, "a vanished host's role moved", (await timeOf(bo, "host")) - began, 6000);
    await expectEventually(() => eventsOf(ann, "connection"), [false]);
    assert.equal((await eventsOf(ann, "hosting")).at(-1), false);
    mend();
    await expectStory(bo, [...INHERITED, "back Ann"]);
    await expectEventually(() => eventsOf(ann, "host"), ["Bo"]);
    await expectNoOverlap(ann, bo);
  });

  test("a host that is still heard on one socket stays, and nobody notices", async (t) => {
    const { way, ann, bo } = await annAndBo(t);
    for (const routes of [/v3/, /neon/]) {
      const mend = way.refuse(routes);
      await sleep(7000);
      await until(() => isHost(ann));
      mend();
      await expectPaths(ann, { Bo: "direct" });
      await until(() => ann.evaluate(() => room.isConnected && room.isHost));
    }
    assert(!(await story(bo)).some((it) => /host|leave/.test(it)));
    if (process.env.TIMED) assert.deepEqual(await story(bo), []);
  });

  test("a host whose sockets are cut for a moment keeps its role, links and game", async (t) => {
    // A busy machine can make the moment long or add another, and the rule is then not put to the test.
    for (let attempt = 0; attempt < 4; attempt++) {
      const { way, ann, bo } = await annAndBo(t);
      await ann.evaluate(() => room.start({ force: true }));
      await expectPaths(ann, { Bo: "direct" });
      const offers = () => Promise.all([ann, bo].map((it) => it.evaluate(() => window.offers)));
      const [before, stop] = [await offers(), await countAloud(ann)];
      await ann.evaluate(() =>
        room.on("connection", (isUp) => isUp || room.saveCheckpoint({ level: 2 })),
      );
      const began = Date.now();
      way.cut();
      await until(async () => (await eventsOf(ann, "connection")).at(-1));
      const isBrief = Date.now() - began < 1800;
      await sleep(4000);
      await expectEventually(() => heard(bo, "Ann"), await stop());
      if (!isBrief || (await eventsOf(ann, "connection")).length > 2) continue;
      assert.deepEqual([await story(bo), await story(ann)], [[], ["join Bo"]]);
      assert.deepEqual(await offers(), before);
      await ann.evaluate(() => room.leave());
      return expectStory(bo, ["checkpoint 2", "leave Ann", "host Bo"]);
    }
    assert.fail("it was never back for good within 2 s");
  });

  test("a page that is being frozen hands the role on", async (t) => {
    const { ann, bo } = await annAndBo(t, { ownPage: true });
    // Firefox never freezes a page, so there the test only sends the events.
    const devtools = t.browser === "chromium" && (await ann.createCDPSession());
    const become = (state, event) =>
      devtools
        ? devtools.send("Page.setWebLifecycleState", { state })
        : ann.evaluate((it) => document.dispatchEvent(new Event(it)), event);
    const began = Date.now();
    await become("frozen", "freeze");
    timed(t, "a frozen host's role moved", (await timeOf(bo, "host")) - began, 1000);
    await expectStory(bo, INHERITED);
    await become("active", "resume");
    await expectStory(bo, [...INHERITED, "back Ann"]);
    assert.deepEqual([await isHost(ann), await isHost(bo)], [false, true]);
  });

  test("a reloaded page takes its seat back, with its properties and its links", async (t) => {
    const { way, ann, bo } = await annAndBo(t, { ownPage: true });
    await ann.evaluate(async () => {
      await room.setPlayerProperties({ team: "red" });
      await room.start({ force: true });
      room.broadcast("before");
    });
    await expectPaths(bo, { Ann: "direct" });
    await ann.reload();
    await loadClient(ann, way.url);
    assert.equal(await ann.evaluate(() => enter("resumeRoom")), ann.code);
    const me = await ann.evaluate(() => [
      room.me.id,
      room.me.name,
      room.me.properties,
      room.isHost,
    ]);
    assert.deepEqual(me, [ann.id, "Ann", { team: "red" }, false]);
    await ann.evaluate(() => room.broadcast("after"));
    await expectEventually(() => heard(bo, "Ann"), ["before", "after"]);
    await expectStory(bo, [...INHERITED, "back Ann", "gap Ann"]);
    await expectPaths(ann, { Bo: "direct" });
    // A copy of the tab must not find the seat.
    assert.equal(await ann.evaluate(() => outcome(() => enter("resumeRoom"))), "NO_SAVED_SEAT");
  });

  test("a hidden page whose timers never run stays the host, idle or busy", async (t) => {
    const server = await startServer(t);
    const ann = await openClient(t, server.url());
    const code = await ann.evaluate(() => {
      window.setInterval = () => 0;
      return enter("createRoom", { name: "Ann" });
    });
    const bo = await openPlayer(t, server.url(), { name: "Bo", code });
    await sleep(6000);
    const stop = await countAloud(bo);
    await sleep(6000);
    await until(() => isHost(ann));
    await expectEventually(() => heard(ann, "Bo"), await stop());
    assert.deepEqual(await eventsOf(bo, "host"), []);
  });

  test("a socket that is closed in any other way is a leave", async (t) => {
    const { ann, bo } = await annAndBo(t);
    await ann.evaluate(() => {
      WebSocket.prototype.send = function () {
        this.close();
      };
    });
    await expectStory(bo, ["checkpoint 1", "leave Ann", "host Bo"]);
  });

  test("a native member that is loading a level gets what was sent before a leave", async (t) => {
    const server = await startServer(t);
    const ann = await openPlayer(t, server.url(), { name: "Ann" });
    const nat = await startNative(t, server.url(), "Nat", ["--code", ann.code]);
    await until(nat.path);
    nat.tell("block 15000");
    await timeOf(ann, "away");
    await ann.evaluate(() => {
      room.broadcast("goodbye");
      return room.leave();
    });
    await expectEventually(() => nat.heard(ann.id), ["goodbye"]);
  });

  test("the heir is a member that is responding", async (t) => {
    const server = await startServer(t);
    const way = await startProxy(t, server);
    const ann = await openPlayer(t, server.url(), { name: "Ann" });
    await openPlayer(t, way.url, { name: "Bo", code: ann.code });
    const cy = await openPlayer(t, server.url(), { name: "Cy", code: ann.code });
    way.refuse();
    await until(() => ann.evaluate(() => room.players[1].isAway));
    await ann.evaluate(() => room.leave());
    await expectEventually(() => eventsOf(cy, "host"), ["Cy"]);
    await until(() => isHost(cy));
  });
});
