// A benchmark: 16 players in a browser all broadcast reliably at 60 Hz through the relay.
//   tests/browser/run full_room.js
// They share one page, so its one thread does the work of 16 machines.

import { setTimeout as sleep } from "node:timers/promises";
import { inEachBrowser, launchOptions } from "./support/browsers.js";
import { openClient } from "./support/players.js";
import { startServer } from "./support/system.js";

const PLAYERS = Number(process.env.PLAYERS ?? 16);
const FRAMES = 300;
const WARM_UP_FRAMES = 180;

// Otherwise Chromium would report each WebSocket message to this process.
launchOptions.networkEnabled = false;

async function seat(maxPlayers) {
  const options = { ...entry, name: "player", direct: false };
  window.rooms = [await lanternfish.createRoom({ ...options, maxPlayers })];
  while (rooms.length < maxPlayers) {
    rooms.push(await lanternfish.joinRoom({ ...options, code: rooms[0].code }));
  }
}

/** Resolves to the delays of the messages that came, from when each was due. */
async function play(frames, warmUp) {
  const [delays, start, interval] = [[], performance.now(), 1000 / 60 / rooms.length];
  for (const room of rooms) {
    room.on("message", ({ data }) => {
      const turn = data[0] | (data[1] << 8);
      if (turn >= warmUp * rooms.length) delays.push(performance.now() - start - turn * interval);
    });
  }
  const sleep = (time) => new Promise((resolve) => setTimeout(resolve, time));
  // The players' frames are spread evenly, as they would be on separate machines.
  const playAs = async (room, index) => {
    for (let turn = index; turn < (warmUp + frames) * rooms.length; turn += rooms.length) {
      const wait = start + turn * interval - performance.now();
      if (wait > 0) await sleep(Math.ceil(wait));
      const message = new Uint8Array(100);
      message.set([turn, turn >> 8]);
      room.broadcast(message);
    }
  };
  await Promise.all(rooms.map(playAs));
  const expected = frames * rooms.length * (rooms.length - 1);
  for (let wait = 0; wait < 30 && delays.length < expected; wait++) await sleep(100);
  return { delays, expected };
}

async function countDrops(server) {
  const metrics = await (await fetch(`${server.url()}metrics/prom`)).text();
  const counts = [...metrics.matchAll(/^lanternfish_drops_total.* (\S+)$/gm)];
  return counts.reduce((sum, [, count]) => sum + Number(count), 0);
}

inEachBrowser("a full room", 1, (test) => {
  test(`${PLAYERS} players at 60 Hz`, async (t) => {
    const server = await startServer(t, { config: { security: { require_metrics_auth: false } } });
    const page = await openClient(t, server.url(), { ownPage: true });
    await page.evaluate(seat, PLAYERS);
    // While players join, the relay drops pings for those that have no path yet.
    await sleep(1000);
    const dropsBefore = await countDrops(server);
    const { delays, expected } = await page.evaluate(play, FRAMES, WARM_UP_FRAMES);
    const drops = (await countDrops(server)) - dropsBefore;
    delays.sort((a, b) => a - b);
    const at = (share) => delays[Math.floor(delays.length * share)].toFixed(1);
    t.diagnostic(`${(100 * delays.length) / expected}% arrived, ${drops} drops`);
    t.diagnostic(`median ${at(0.5)} ms, p99 ${at(0.99)} ms`);
  });
});
