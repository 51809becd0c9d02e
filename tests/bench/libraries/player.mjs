// The loop of languages.rs, in JavaScript. The client works in its WebSockets' handlers, so those are timed.

import { setTimeout as sleep } from "node:timers/promises";
import { createRoom, joinRoom } from "./client/lanternfish.js";

const [server, ...numbers] = process.argv.slice(2);
const [isReliable, count, size, bursts] = numbers.map(Number);
const spent = [0, 0];
let seated = 0;

globalThis.WebSocket = class extends WebSocket {
  #side = seated;

  set onmessage(handler) {
    super.onmessage = handler && ((event) => time(this.#side, () => handler(event)));
  }
};

/** It includes the microtasks that the call queues, in which the client sends. */
function time(side, call) {
  const start = performance.now();
  call();
  queueMicrotask(() => (spent[side] += performance.now() - start));
}

const entry = { server, game: "bench", name: "player" };
const from = await createRoom(entry);
await sleep(100);
seated++;
const to = await joinRoom({ ...entry, code: from.code });
await sleep(100);
const message = new Uint8Array(size);
let received = 0;
to.on("message", ({ data }) => (received += data.length));

for (let burst = 0; burst < bursts; burst++) {
  const start = performance.now();
  spent.fill(0);
  time(0, () => {
    for (let sent = 0; sent < count; sent++) from.broadcast(message, { reliable: isReliable === 1 });
    from.flush();
  });
  for (received = 0; received < count * size; await sleep(1)) {
    if (performance.now() - start > 5000) throw new Error("a message was lost");
  }
  console.log(spent.map((it) => Math.round(it * 1e6)).join(" "));
}
await Promise.all([from.leave(), to.leave()]);
process.exit();
