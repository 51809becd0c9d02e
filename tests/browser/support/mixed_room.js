// One room with every kind of our players, which count aloud while its servers come and go.

import assert from "node:assert/strict";
import { countNatively, startNative } from "./native.js";
import { countAloud, eventsOf, heard, openPlayer } from "./players.js";
import { expectEventually, firewall, until } from "./system.js";

/** A native host on datagrams, a page, and a native player for whom `udpPorts` are blocked. */
export async function startMixedRoom(t, { url, pin }, udpPorts) {
  firewall(t, `ip daddr 127.0.0.3 udp dport { ${udpPorts} } drop`);
  const trust = pin ? ["--pin", pin] : [];
  const host = await startNative(t, url(), "Host", trust);
  const page = await openPlayer(t, url(), { name: "Page", code: host.code });
  const flags = [...trust, "--code", host.code];
  const blocked = await startNative(t, url("127.0.0.3"), "Blocked", flags);
  const hasPaths = () =>
    expectEventually(() => [host.path(), blocked.path()], [pin ? "dtls" : "udp", "websocket"]);
  await hasPaths();
  await until(() => host.events("peer_joined").length === 2);
  await until(() => page.evaluate(() => room.players.length === 3));
  const stops = [countNatively(t, host), await countAloud(page), countNatively(t, blocked)];
  const inboxes = [
    () => heard(page, "Host"),
    () => blocked.heard(page.id),
    () => host.heard(blocked.id),
  ];
  const counts = () => Promise.all(inboxes.map(async (read) => (await read()).length));
  return {
    hasPaths,
    setProperty: (before) => host.answer(`properties ${JSON.stringify({ before })}`, "response"),
    /** Waits until each has heard more than can have been on its way. */
    async playsOn() {
      const before = await counts();
      await until(async () => (await counts()).every((it, index) => it > before[index] + 10));
    },
    async admitsNewcomer(before) {
      const late = await startNative(t, url(), "Late", flags);
      const state = await late.answer("state", "state");
      assert.deepEqual([state.properties, state.host], [{ before }, host.id]);
    },
    /** Checks that every number came once and in order, and that nobody saw more than a pause. */
    async finish() {
      const sent = await Promise.all(stops.map((stop) => stop()));
      for (const [index, read] of inboxes.entries()) await expectEventually(read, sent[index]);
      for (const name of ["leave", "host", "gap", "close"]) {
        assert.deepEqual(await eventsOf(page, name), [], name);
      }
      for (const name of ["peer_left", "gap", "closed", "error"]) {
        assert.deepEqual([...host.events(name), ...blocked.events(name)], [], name);
      }
    },
  };
}
