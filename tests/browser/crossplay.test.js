import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { inEachBrowser } from "./support/browsers.js";
import { countNatively, startNative } from "./support/native.js";
import { countAloud, eventsOf, heard, openPlayer } from "./support/players.js";
import {
  DRIVERS,
  expectEventually,
  firewall,
  startServer,
  timed,
  until,
} from "./support/system.js";

const OUTAGE_MS = 10_000;

/** Cuts an address off for ten seconds. Its player is back once it has resumed, and is heard again. */
async function cutOff(t, server, address, { who, hasResumed, timesHeard }) {
  const cut = firewall(
    t,
    `ip daddr ${address} th dport { ${server.port}, ${server.udp} } drop`,
    `ip saddr ${address} th sport { ${server.port}, ${server.udp} } drop`,
  );
  await sleep(OUTAGE_MS);
  assert(!(await hasResumed()));
  const before = await timesHeard();
  cut.remove();
  const began = performance.now();
  await until(async () => (await hasResumed()) && (await timesHeard()) > before);
  timed(t, `${who} was back`, performance.now() - began, 2000);
}

inEachBrowser("a browser and native players, on DTLS and with UDP blocked", 4, (test) => {
  for (const driver of DRIVERS) {
    test(`the game outlives its host and an outage (${driver})`, async (t) => {
      // Each player dials an address of its own, so that the firewall can tell them apart.
      const server = await startServer(t, { driver, encrypted: true });
      firewall(t, `ip daddr 127.0.0.3 udp dport ${server.udp} drop`);
      const pin = ["--pin", server.pin];
      const host = await startNative(t, server.url(), "Host", pin);
      const { code } = host;
      const page = await openPlayer(t, server.url("127.0.0.2"), { name: "Page", code });
      const pageId = await page.evaluate(() => room.me.id);
      const blocked = await startNative(t, server.url("127.0.0.3"), "Blocked", [
        ...pin,
        "--code",
        code,
      ]);
      await expectEventually(() => [host.path(), blocked.path()], ["dtls", "websocket"]);

      host.tell('checkpoint {"level":7}');
      host.tell("send hello");
      await expectEventually(() => heard(page, "Host"), ["hello"]);
      await expectEventually(() => blocked.heard(host.id), ["hello"]);
      await until(() => page.evaluate(() => room.players.length === 3));
      const [stopPage, stopBlocked] = [await countAloud(page), countNatively(t, blocked)];
      await until(() => host.heard(pageId).length > 0 && host.heard(blocked.id).length > 0);

      host.child.kill("SIGKILL");
      await until(() => page.evaluate(() => room.isHost));
      assert.deepEqual(await page.evaluate(() => room.checkpoint), { level: 7 });
      await page.evaluate(() => room.saveCheckpoint({ level: 8 }));
      const soFar = (await heard(page, "Blocked")).length;
      await until(async () => (await heard(page, "Blocked")).length > soFar + 10);

      await cutOff(t, server, "127.0.0.2", {
        who: "the browser",
        hasResumed: async () => (await eventsOf(page, "connection")).includes(true),
        timesHeard: () => blocked.heard(pageId).length,
      });
      const inherited = () => blocked.events("checkpoint").map((it) => it.state);
      await expectEventually(inherited, [{ level: 8 }]);
      await cutOff(t, server, "127.0.0.3", {
        who: "the native player",
        hasResumed: () => blocked.events("joined").length > 1,
        timesHeard: async () => (await heard(page, "Blocked")).length,
      });

      await expectEventually(() => blocked.heard(pageId), await stopPage());
      await expectEventually(() => heard(page, "Blocked"), stopBlocked());
      assert.deepEqual([await eventsOf(page, "gap"), blocked.events("gap")], [[], []]);
    });
  }
});
