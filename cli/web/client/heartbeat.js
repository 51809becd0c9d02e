// Shows the server that the game is running, which keeps up the lease and the clock.

import { Clock } from "./clock.js";
import { Lease } from "./lease.js";
import { RoundTrips } from "./monitor.js";
import { concat, Reader, u32 } from "./packet.js";

/** @import { Bytes } from "./basics.js" */
/** @import { Envelope } from "./signaling.js" */

export const TICK_MS = 500;
/** While the relay answers, heartbeats only check the room's socket and the clock. */
const TICKS_TO_HEARTBEAT = 4;
/** In Chromium, a page that says at once that it has thawed is seen to come back twice. */
const THAW_MS = 200;

/**
 * @typedef {object} HeartbeatOwner
 * @property {(message: Envelope) => void} send On the room's socket.
 * @property {(payload: Bytes) => void} ping Through the relay, to this player's own id.
 * @property {() => void} changed The lease may have begun or ended.
 */

export class Heartbeat {
  clock = new Clock();
  /** To the relay. */
  roundTrips = new RoundTrips();
  #lease = new Lease();
  #owner;
  #ticks = 0;
  #pingedAt = 0;
  #beatAt = 0;
  #isPingAnswered = false;
  #isFrozen = false;
  #thaw = 0;
  #expiry = 0;

  /** @param {HeartbeatOwner} owner */
  constructor(owner) {
    this.#owner = owner;
  }

  get hasLease() {
    return this.#lease.remaining > 0;
  }

  /** Call on a timer, and for each packet too: a hidden page's timers may run once a minute. */
  tick() {
    if (performance.now() - this.#pingedAt < TICK_MS * 0.9) return;
    const isDue = ++this.#ticks % TICKS_TO_HEARTBEAT === 0;
    if (isDue || !this.#isPingAnswered || !this.hasLease) this.beat();
    else this.#ping();
  }

  /** A page that wakes finds many requests waiting, and one answer does for all. */
  requested() {
    if (performance.now() - this.#beatAt > TICK_MS) this.beat();
  }

  /** Sends a heartbeat and a ping now. */
  beat() {
    if (this.#thaw) return;
    const data = { id: this.#lease.nextId(), activity: this.#isFrozen ? "frozen" : "active" };
    if (this.#isFrozen) this.giveUpLease();
    this.#beatAt = performance.now();
    this.#owner.send({ type: "Heartbeat", data });
    this.#ping();
  }

  /** @param {boolean} isFrozen */
  setFrozen(isFrozen) {
    this.#isFrozen = isFrozen;
    clearTimeout(this.#thaw);
    const announce = () => {
      this.#thaw = 0;
      this.beat();
    };
    if (isFrozen) announce();
    else this.#thaw = setTimeout(announce, THAW_MS);
  }

  giveUpLease() {
    this.#lease.giveUp();
    this.#changed();
  }

  /** @param {{id: number, time_us: number}} answer */
  answered({ id, time_us }) {
    const sentAt = this.#lease.heartbeatAnswered(id);
    if (sentAt !== undefined) this.clock.measure(time_us / 1000, sentAt, performance.now());
    this.#changed();
  }

  /** @param {Bytes} payload */
  pingAnswered(payload) {
    this.#isPingAnswered = true;
    const [reader, now] = [new Reader(payload), performance.now()];
    this.#lease.pingAnswered(reader.uint(4));
    this.roundTrips.add(now, ((now * 1000 - reader.uint(4)) >>> 0) / 1000);
    this.#changed();
  }

  #ping() {
    [this.#isPingAnswered, this.#pingedAt] = [false, performance.now()];
    this.#owner.ping(concat([u32(this.#lease.nextId()), u32(this.#pingedAt * 1000)]));
  }

  #changed() {
    clearTimeout(this.#expiry);
    if (this.hasLease) this.#expiry = setTimeout(() => this.#changed(), this.#lease.remaining + 1);
    this.#owner.changed();
  }
}
