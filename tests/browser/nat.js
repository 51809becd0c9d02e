// Pairs of players across NATs. It adds interfaces, so it needs a network namespace to itself.

import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { inEachBrowser } from "./support/browsers.js";
import { countNatively, startNative } from "./support/native.js";
import { HERE, internet, namespace, plugIn, putBehindRouter, shell } from "./support/networks.js";
import { countAloud, heard, openPlayer } from "./support/players.js";
import { expectEventually, LANTERNFISH, startServer, startTurn, until } from "./support/system.js";

/** Each has a network of its own. The first NAT is a native player's, and the second its peer's. */
const CASES = [
  { name: "no NAT", nats: ["none", "none"], path: "direct" },
  { name: "two cone NATs", nats: ["cone", "cone"], path: "direct" },
  { name: "cone NATs and an outage", nats: ["cone", "cone"], outage: true, path: "direct" },
  {
    name: "cone NATs and lost answers",
    nats: ["cone", "cone"],
    losesAnswers: true,
    path: "direct",
  },
  { name: "two cone NATs, with TURN on offer", nats: ["cone", "cone"], turn: true, path: "direct" },
  { name: "symmetric NATs and TURN", nats: ["symmetric", "symmetric"], turn: true, path: "turn" },
  { name: "symmetric NATs and no TURN", nats: ["symmetric", "symmetric"], path: "relay" },
  { name: "UDP blocked", nats: ["blocked", "cone"], turn: true, path: "relay" },
].map((it, index) => ({ ...it, at: (host) => `198.18.${index}.${host}` }));

const all = { after };
const net = await internet(
  all,
  CASES.flatMap(({ at }) => [at(1), at(2)]),
);
const home = Object.fromEntries(CASES.map(({ at, nats }) => [at(100), nats[1]]));
await putBehindRouter(all, net, HERE, "10.0.0", home);
const routeHome = `ip route add 10.0.0.0/24 via ${CASES[0].at(100)}`;
shell(net, routeHome);

let sites = 0;
async function site(t, { at }, nat) {
  const number = ++sites;
  const [host, address] = [await namespace(t), at(100 + number)];
  if (nat !== "none") await putBehindRouter(t, net, host, `10.0.${number}`, { [address]: nat });
  else {
    plugIn(net, host, [address]);
    shell(host, routeHome);
  }
  return host;
}

/** In a star the guest offers, so a test can choose the end that does. */
async function serve({ at, turn }) {
  const config = { session: { game_topology_mappings: { star: "host" } } };
  if (turn) config.turn = (await startTurn(all, at(2), 3478, net.command)).config;
  return (await startServer(all, { config, command: [...net.command, LANTERNFISH] })).url(at(1));
}
const servers = new Map(await Promise.all(CASES.map(async (it) => [it, await serve(it)])));

/** Drops what arrives from anywhere but the server and matches, until the result is called. */
function drop(host, { at }, match = "") {
  const rule = `ip saddr != ${at(1)} ${match} drop`;
  shell(host, `nft 'table ip cut { chain in { type filter hook input priority 0; ${rule}; }; }'`);
  return () => shell(host, "nft delete table ip cut");
}

/** The peer's checks then succeed before this player's, and its handshake comes early. */
const FIRST_STUN_ANSWERS = "meta l4proto udp @th,64,16 0x0101 numgen inc mod 1000 lt 3";

async function native(t, row, nat, game, code) {
  const host = await site(t, row, nat);
  if (row.losesAnswers) drop(host, row, FIRST_STUN_ANSWERS);
  const flags = ["--direct", "private", ...(code ? ["--code", code] : [])];
  const player = await startNative(t, servers.get(row), "Native", flags, game, host.command);
  await expectEventually(player.path, nat === "blocked" ? "websocket" : "udp");
  return {
    ...player,
    path: player.peerPath,
    cut: () => drop(host, row),
    count: () => countNatively(t, player),
    heard: (other) => player.heard(other.id),
  };
}

async function page(t, row, code) {
  const frame = await openPlayer(t, servers.get(row), { game: "star", name: "Page", code });
  return {
    ...{ id: frame.id, code: frame.code },
    path: () => frame.evaluate(() => room.players[1]?.path),
    count: () => countAloud(frame),
    heard: () => heard(frame, "Native"),
  };
}

/** Both count aloud from before the link opens, and each must hear every number once, in order. */
async function play(ends, { path, outage }) {
  await until(async () => (await ends[0].path()) && ends[1].path());
  const stops = await Promise.all(ends.map((it) => it.count()));
  const expectPath = (path) =>
    expectEventually(() => Promise.all(ends.map((it) => it.path())), [path, path]);
  await expectPath(path);
  if (outage) {
    const mend = ends.find((it) => it.cut).cut();
    await expectPath("relay");
    mend();
  }
  await sleep(path === "relay" ? 4000 : 1000);
  await expectPath(path);
  for (const [index, sent] of (await Promise.all(stops.map((stop) => stop()))).entries()) {
    assert(sent.length > 0);
    await expectEventually(() => ends[1 - index].heard(ends[index]), sent);
  }
}

describe("two native players", { concurrency: true }, () => {
  for (const row of CASES) {
    test(`${row.name}: ${row.path}`, async (t) => {
      const host = await native(t, row, row.nats[0], "test");
      await play([host, await native(t, row, row.nats[1], "test", host.code)], row);
    });
  }
});

inEachBrowser("a native player and a browser", 4, (test) => {
  for (const row of CASES) {
    test(`${row.name}, the native player offering: ${row.path}`, async (t) => {
      const host = await page(t, row);
      await play([host, await native(t, row, row.nats[0], "star", host.code)], row);
    });
    test(`${row.name}, the browser offering: ${row.path}`, async (t) => {
      const host = await native(t, row, row.nats[0], "star");
      await play([host, await page(t, row, host.code)], row);
    });
  }
});
