// A benchmark: 16 players in a browser all broadcast reliably at 60 Hz through the relay.
//   tests/browser/run full_room.js

import { setTimeout as sleep } from "node:timers/promises";
import { inEachBrowser, SETTINGS } from "./support/browsers.js";
import { openPlayer } from "./support/players.js";
import { startServer } from "./support/system.js";

const PLAYERS = Number(process.env.PLAYERS ?? 16);
const FRAMES = 300;
const WARM_UP_FRAMES = 120;

// Otherwise Chromium would report each WebSocket message to this process.
SETTINGS.chromium.networkEnabled = false;

/** Resolves to the delays of the messages that came. */
async function play(players, frames, warmUp) {
  const [delays, now] = [[], () => performance.timeOrigin + performance.now()];
  room.on("message", ({ data }) => {
    const [sentAt, frame] = new Float64Array(data.buffer, 0, 2);
    if (frame >= warmUp) delays.push(now() - sentAt);
  });
  const sleep = (time) => new Promise((resolve) => setTimeout(resolve, time));
  const start = now() + 1000 + (Math.random() * 1000) / 60;
  for (let frame = 0; frame < warmUp + frames; frame++) {
    await sleep(start + (frame * 1000) / 60 - now());
    const message = new Uint8Array(100);
    new Float64Array(message.buffer, 0, 2).set([now(), frame]);
    room.broadcast(message);
  }
  const rate = ((warmUp + frames) * 1000) / (now() - start);
  for (let wait = 0; wait < 30 && delays.length < frames * (players - 1); wait++) await sleep(100);
  return { delays, rate };
}

async function countDrops(server) {
  const metrics = await (await fetch(`${server.url()}metrics/prom`)).text();
  const counts = [...metrics.matchAll(/^lanternfish_drops_total.* (\S+)$/gm)];
  return counts.reduce((sum, [, count]) => sum + Number(count), 0);
}

inEachBrowser("a full room", 1, (test) => {
  test(`${PLAYERS} players at 60 Hz`, async (t) => {
    const server = await startServer(t, { config: { security: { require_metrics_auth: false } } });
    const pages = [await openPlayer(t, server.url(), { name: "0", maxPlayers: PLAYERS })];
    while (pages.length < PLAYERS) {
      pages.push(
        await openPlayer(t, server.url(), { name: `${pages.length}`, code: pages[0].code }),
      );
    }
    // While players join, the relay drops pings for those that have no path yet.
    await sleep(1000);
    const dropsBefore = await countDrops(server);
    const run = (page) => page.evaluate(play, PLAYERS, FRAMES, WARM_UP_FRAMES);
    const results = await Promise.all(pages.map(run));
    const delays = results.flatMap((it) => it.delays).sort((a, b) => a - b);
    const at = (share) => delays[Math.floor(delays.length * share)].toFixed(1);
    const arrived = (100 * delays.length) / (FRAMES * PLAYERS * (PLAYERS - 1));
    const drops = (await countDrops(server)) - dropsBefore;
    t.diagnostic(`${results[0].rate.toFixed(0)} Hz, ${arrived}% arrived, ${drops} drops`);
    t.diagnostic(`median ${at(0.5)} ms, p99 ${at(0.99)} ms`);
  });
});
