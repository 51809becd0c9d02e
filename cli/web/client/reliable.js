// Ordered reliable messages between two players, over paths that lose, repeat and reorder.

import { concat, Reader, u32, u64 } from "./packet.js";

/** @import { Bytes } from "./basics.js" */

export const MAX_MESSAGE = 256 * 1024;
const MAX_DATA = 1142;
const WINDOW = 64;
const MAX_QUEUED = 4096;
const MAX_BACKOFF_MS = 1000;
const FIRST = 1;
const LAST = 2;

/**
 * How far `to` is after `from`, among sequences that wrap.
 * @param {number} from
 * @param {number} to
 */
const distance = (from, to) => (to - from) | 0;

/** @param {Bytes} message */
const fragmentsIn = (message) => Math.max(1, Math.ceil(message.length / MAX_DATA));

export class Sender {
  #stream;
  /** The sequence of the queue's first fragment. */
  #start = 0;
  /** @type {{data: Bytes, flags: number, sends: number, dueAt: number, held: boolean}[]} */
  #queue = [];

  /** @param {number} stream */
  constructor(stream) {
    this.#stream = stream;
  }

  get isIdle() {
    return this.#queue.length === 0;
  }

  /** When {@link transmit} next has something to send. */
  get dueAt() {
    return Math.min(...this.#queue.slice(0, WINDOW).map((it) => (it.held ? Infinity : it.dueAt)));
  }

  /** @param {Bytes} message */
  hasRoomFor(message) {
    return this.#queue.length + fragmentsIn(message) <= MAX_QUEUED;
  }

  /** @param {Bytes} message */
  push(message) {
    const count = fragmentsIn(message);
    for (let index = 0; index < count; index++) {
      const data = message.subarray(index * MAX_DATA, (index + 1) * MAX_DATA);
      const flags = (index === 0 ? FIRST : 0) | (index === count - 1 ? LAST : 0);
      this.#queue.push({ data, flags, sends: 0, dueAt: 0, held: false });
    }
  }

  /**
   * The payloads of the fragments that are due.
   * @param {number} now
   * @param {number} patience How long a receipt may take.
   */
  *transmit(now, patience) {
    for (const [behind, fragment] of this.#queue.slice(0, WINDOW).entries()) {
      if (fragment.held || fragment.dueAt > now) continue;
      const backedOff = Math.min(patience * 2 ** fragment.sends++, MAX_BACKOFF_MS);
      fragment.dueAt = now + Math.max(patience, backedOff);
      const numbers = [...u32(this.#stream), ...u32(this.#start + behind), behind, fragment.flags];
      yield concat([numbers, fragment.data]);
    }
  }

  /** @param {Bytes} receipt */
  acknowledge(receipt) {
    const reader = new Reader(receipt);
    const [stream, next, held] = [reader.uint(4), reader.uint(4), reader.u64()];
    const count = distance(this.#start, next);
    if (stream !== this.#stream || count < 0 || (count > 0 && !this.#queue[count - 1]?.sends))
      return;
    this.#queue.splice(0, count);
    this.#start = next;
    for (const [index, fragment] of this.#queue.slice(0, WINDOW).entries()) {
      fragment.held = index > 0 && fragment.sends > 0 && ((held >> BigInt(index)) & 1n) === 1n;
    }
  }

  /** Makes all that is in flight due now. */
  hurry() {
    for (const fragment of this.#queue.slice(0, WINDOW)) {
      Object.assign(fragment, { dueAt: 0, held: false, sends: Math.min(fragment.sends, 1) });
    }
  }

  /** Empties the queue, and skips a sequence so that the receiver sees a gap. */
  abandon() {
    this.#start = (this.#start + this.#queue.length + 1) >>> 0;
    this.#queue = [];
  }
}

export class Receiver {
  /** None yet is below every stream. */
  #stream = -1;
  #next = 0;
  /** @type {Map<number, {data: Bytes, flags: number}>} */
  #held = new Map();
  /** @type {{parts: Bytes[], length: number} | null} */
  #message = null;

  /**
   * Takes a fragment's payload. Unless the result is null, a receipt is due.
   * @param {Bytes} payload
   */
  receive(payload) {
    const reader = new Reader(payload);
    const [stream, sequence] = [reader.uint(4), reader.uint(4)];
    const [behind, flags, data] = [reader.uint(1), reader.uint(1), reader.bytes()];
    if (behind >= WINDOW || data.length > MAX_DATA || stream < this.#stream) return null;
    const start = (sequence - behind) >>> 0;
    let gap = false;
    if (stream > this.#stream || distance(this.#next, start) > 0) {
      gap = this.#stream >= 0 || start !== 0;
      [this.#stream, this.#next, this.#message] = [stream, start, null];
      this.#held.clear();
    }
    if (distance(this.#next, sequence) >>> 0 < WINDOW) this.#held.set(sequence, { data, flags });
    return { gap, messages: [...this.#assemble()] };
  }

  /** The payload of a receipt. */
  receipt() {
    let held = 0n;
    for (const sequence of this.#held.keys()) held |= 1n << BigInt(distance(this.#next, sequence));
    return concat([u32(this.#stream), u32(this.#next), u64(held)]);
  }

  *#assemble() {
    for (let it = this.#held.get(this.#next); it; it = this.#held.get(this.#next)) {
      this.#held.delete(this.#next);
      this.#next = (this.#next + 1) >>> 0;
      const message = it.flags & FIRST ? { parts: [], length: 0 } : this.#message;
      this.#message = null;
      if (!message || message.length + it.data.length > MAX_MESSAGE) continue;
      message.length += it.data.length;
      if (it.data.length > 0) message.parts.push(it.data);
      if (it.flags & LAST) yield concat(message.parts);
      else this.#message = message;
    }
  }
}
