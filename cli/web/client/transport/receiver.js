// What has come from one peer, and the acks that it is owed.

import { concat } from "../packet.js";
import * as wire from "./wire.js";

/** @import { Bytes } from "../basics.js" */
/** @import { Ack, Entry, Frame, Reader } from "./wire.js" */

/** @typedef {{done: number, total: number}} Progress */
/** @typedef {(message: Bytes, kind: {reliable: boolean, channel: number}) => void} Deliver */

const REMEMBERED_RUNS = 256;
const MAX_EARLY_BYTES = 8 << 20;
const MAX_PARTIAL_MESSAGES = 8;

/** One channel's reliable messages: a stream of bytes, in which each follows its length. */
class Stream {
  next = 0;
  /** @type {{offset: number, data: Bytes}[]} Segments that came ahead of `next`, in order. */
  #early = [];
  earlyCost = 0;
  #length = 0;
  #lengthBytes = 0;
  /** @type {Bytes | undefined} Holds the message so far, once its length is whole. */
  #buffer;
  filled = 0;

  /** @returns {Progress | null} */
  get progress() {
    const isLarge = this.#buffer && this.#length > wire.SMALL;
    return isLarge ? { done: this.filled, total: this.#length } : null;
  }

  /** @type {(offset: number, data: Bytes, deliver: (message: Bytes) => void) => void} */
  insert(offset, data, deliver) {
    const early = this.#early;
    if (offset > this.next) {
      let [low, high] = [0, early.length];
      while (low < high) {
        const middle = (low + high) >> 1;
        if (early[middle].offset <= offset) low = middle + 1;
        else high = middle;
      }
      early.splice(low, 0, { offset, data: data.slice() });
      this.earlyCost += data.length + 4 * wire.PIECE_COST;
      return;
    }
    this.#read(offset, data, deliver);
    let taken = 0;
    for (; taken < early.length && early[taken].offset <= this.next; taken++) {
      this.earlyCost -= early[taken].data.length + 4 * wire.PIECE_COST;
      this.#read(early[taken].offset, early[taken].data, deliver);
    }
    if (taken) early.splice(0, taken);
  }

  /** @type {(offset: number, data: Bytes, deliver: (message: Bytes) => void) => void} */
  #read(offset, data, deliver) {
    let at = Math.min(this.next - offset, data.length);
    this.next += data.length - at;
    for (;;) {
      if (this.#buffer) {
        const part = data.subarray(at, at + this.#length - this.filled);
        const needed = this.filled + part.length;
        if (needed > this.#buffer.length) {
          // It grows with what has come, not with what the length claims.
          const larger = new Uint8Array(Math.min(2 * needed, this.#length));
          larger.set(this.#buffer);
          this.#buffer = larger;
        }
        const message = this.#buffer;
        message.set(part, this.filled);
        [this.filled, at] = [needed, at + part.length];
        if (needed < this.#length) return;
        [this.#buffer, this.filled, this.#length, this.#lengthBytes] = [undefined, 0, 0, 0];
        deliver(message);
      }
      if (at === data.length) return;
      this.#length |= (data[at] & 127) << (7 * this.#lengthBytes++);
      if (data[at++] < 128 || this.#lengthBytes === 4) {
        this.#length = Math.min(this.#length, wire.MAX_RELIABLE);
        this.#buffer = new Uint8Array(Math.min(this.#length, data.length - at));
      }
    }
  }
}

export class Receiver {
  ackAt = Infinity;
  /** Whether the game has been told of a gap since the last packet, so that it is told once. */
  isGapReported = false;
  #generation = 0;
  #received = new wire.Ranges();
  #forgottenBelow = 0;
  #newestAt = 0;
  /** The lowest packet number that was news to the next ack, and to the three before it. */
  #oldestNews = [0, 0, 0, 0];
  /** @type {Stream[]} By channel. */
  #streams = [];
  /** @type {number[]} By channel, the lowest `latest` message that may still be delivered. */
  #nextLatest = [];
  /** @type {Map<number, (Bytes | undefined)[]>} */
  #partial = new Map();

  get progress() {
    return this.#streams.find((stream) => stream?.progress)?.progress ?? null;
  }

  /**
   * Takes a numbered packet.
   * @param {number} now
   * @param {Entry} entry
   * @param {Reader} offsets
   * @param {Reader} body
   * @param {{message: Deliver, gap: () => void}} game
   */
  receive(now, { generation, number, urgency }, offsets, body, game) {
    const isNew = number >= this.#forgottenBelow && this.#received.firstMissing(number) === number;
    if (!isNew || generation < this.#generation) return;
    if (generation > this.#generation) {
      [this.#generation, this.#streams] = [generation, []];
      if (!this.isGapReported) game.gap();
    }
    this.isGapReported = false;
    if (this.#streams.reduce((sum, it) => sum + it.filled, 0) > wire.MAX_BACKLOG) return;
    // A full receiver takes only what lets it drain. The sender repeats the rest, as if lost.
    const isFull = this.#streams.reduce((sum, it) => sum + it.earlyCost, 0) > MAX_EARLY_BYTES;
    if (!isFull) this.#record(now, number, urgency);
    while (!body.isEmpty) {
      const frame = wire.readFrame(body);
      const { channel } = frame;
      if (frame.kind === wire.Kind.SEGMENT) {
        this.#streams[channel] ??= new Stream();
        const [offset, stream] = [offsets.varint(), this.#streams[channel]];
        if (isFull && offset > stream.next) continue;
        stream.insert(offset, frame.data, (it) => game.message(it, { reliable: true, channel }));
      } else if (!isFull) {
        const message = this.#assemble(frame);
        if (message) game.message(message, { reliable: false, channel });
      }
    }
  }

  /** @type {(now: number, number: number, urgency: number) => void} */
  #record(now, number, urgency) {
    const { list } = this.#received;
    const expected = list.at(-1)?.[1] ?? 0;
    if (number >= expected) this.#newestAt = now;
    this.#received.insert(number, number + 1);
    if (list.length > REMEMBERED_RUNS) this.#forgottenBelow = list.splice(0, 1)[0][1];
    this.#oldestNews[0] = Math.min(this.#oldestNews[0], number);
    const revealsLoss = number > expected && urgency !== wire.Urgency.LAZY;
    this.ackAt = Math.min(this.ackAt, now + (revealsLoss ? 0 : wire.ACK_DELAY[urgency]));
  }

  /** @type {(frame: Frame) => Bytes | undefined} */
  #assemble({ kind, channel, message, index, count, data }) {
    const isLatest = kind === wire.Kind.LATEST;
    if (isLatest && message < (this.#nextLatest[channel] ?? 0)) return;
    let whole = data.slice();
    if (count > 1) {
      const parts = this.#partial.get(message) ?? Array(count).fill(undefined);
      this.#partial.set(message, parts);
      const [oldest] = this.#partial.keys();
      if (this.#partial.size > MAX_PARTIAL_MESSAGES) this.#partial.delete(oldest);
      if (index >= parts.length) return;
      parts[index] = whole;
      if (parts.includes(undefined)) return;
      this.#partial.delete(message);
      whole = concat(parts);
      if (whole.length > wire.MAX_UNRELIABLE) return;
    }
    if (isLatest) this.#nextLatest[channel] = message + 1;
    return whole;
  }

  /** The ack that is owed, if any. Call `ackSent` if it goes out. @type {(now: number) => Ack | undefined} */
  ack(now) {
    if (this.ackAt === Infinity) return;
    const oldest = Math.min(...this.#oldestNews);
    const runs = this.#received.list.slice(-wire.MAX_ACK_RUNS).filter((run) => run[1] > oldest);
    return { delay: now - this.#newestAt, runs: runs.reverse() };
  }

  ackSent() {
    this.ackAt = Infinity;
    this.#oldestNews = [Infinity, ...this.#oldestNews.slice(0, -1)];
  }
}
