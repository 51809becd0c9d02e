// Games outlive the server: one room of every kind of player, through SIGTERM and SIGKILL.

import assert from "node:assert/strict";
import { once } from "node:events";
import { inEachBrowser } from "./support/browsers.js";
import { countNatively, startNative } from "./support/native.js";
import { countAloud, eventsOf, heard, openPlayer } from "./support/players.js";
import {
  DRIVERS,
  expectEventually,
  firewall,
  scratch,
  startServer,
  timed,
  until,
} from "./support/system.js";

inEachBrowser("a game outlives its server", 4, (test) => {
  for (const [driver, encrypted] of DRIVERS.flatMap((it) => [
    [it, true],
    [it, false],
  ])) {
    const datagrams = encrypted ? "dtls" : "udp";
    test(`a browser and native players, on ${datagrams} and a WebSocket (${driver})`, async (t) => {
      let server = await startServer(t, { driver, encrypted, flags: ["--state", scratch(t)] });
      firewall(t, `ip daddr 127.0.0.3 udp dport ${server.udp} drop`);
      const pin = encrypted ? ["--pin", server.pin] : [];
      const host = await startNative(t, server.url(), "Host", pin);
      const { code } = host;
      const page = await openPlayer(t, server.url(), { name: "Page", code });
      const flags = [...pin, "--code", code];
      const blocked = await startNative(t, server.url("127.0.0.3"), "Blocked", flags);
      const expectPaths = () =>
        expectEventually(() => [host.path(), blocked.path()], [datagrams, "websocket"]);
      await expectPaths();
      await until(() => host.events("peer_joined").length === 2);
      await until(() => page.evaluate(() => room.players.length === 3));
      const stops = [countNatively(t, host), await countAloud(page), countNatively(t, blocked)];

      for (const signal of ["SIGTERM", "SIGKILL"]) {
        await host.answer(`properties {"before":"${signal}"}`, "response");
        const began = performance.now();
        server.child.kill(signal);
        await once(server.child, "exit");
        timed(t, `${signal}: the server had exited`, performance.now() - began, 1000);
        const counts = async () => [
          (await heard(page, "Host")).length,
          blocked.heard(page.id).length,
          host.heard(blocked.id).length,
        ];
        const before = await counts();
        server = await server.startAgain();
        await until(async () => (await counts()).every((it, index) => it > before[index] + 3));
        timed(t, `${signal}: all heard each other`, performance.now() - began, 2000);
        await expectPaths();
        timed(t, `${signal}: all had their paths`, performance.now() - began, 2000);
        const late = await startNative(t, server.url(), "Late", flags);
        const state = await late.answer("state", "state");
        assert.deepEqual([state.properties, state.host], [{ before: signal }, host.id]);
      }

      const [ofHost, ofPage, ofBlocked] = await Promise.all(stops.map((stop) => stop()));
      await expectEventually(() => heard(page, "Host"), ofHost);
      await expectEventually(() => blocked.heard(page.id), ofPage);
      await expectEventually(() => host.heard(blocked.id), ofBlocked);
      for (const name of ["leave", "host", "gap", "close"]) {
        assert.deepEqual(await eventsOf(page, name), [], name);
      }
      for (const name of ["peer_left", "gap", "closed", "error"]) {
        assert.deepEqual([...host.events(name), ...blocked.events(name)], [], name);
      }
    });
  }
});
