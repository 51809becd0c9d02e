// What waits to be sent to one peer, and the choice of what goes in each packet.

import * as wire from "./wire.js";

/** @import { Bytes } from "../basics.js" */
/** @import { Progress } from "./receiver.js" */

/**
 * @typedef {object} Batch Messages that are encoded once for all their recipients.
 * @property {number} serial Its place in the order of all that this player has sent.
 * @property {string} audience Equal for equal sets of recipients.
 * @property {number} size How many recipients there are.
 * @property {number} channel
 * @property {boolean} reliable If not, `bytes` holds frames that fit in one packet.
 * @property {Bytes} bytes
 * @property {number} sentAt
 */
/**
 * @typedef {object} Piece A part of a batch.
 * @property {Batch} batch
 * @property {number} offset That of the batch in this peer's stream.
 * @property {number} start
 * @property {number} end
 */
/** @typedef {{batches: Piece[], end: number, acked: wire.Ranges, bulk: Piece[]}} Channel */

const MAX_UNRELIABLE_BYTES = 256 << 10;
/** How far into a queue a packet looks for more messages with the same recipients. */
const LOOKAHEAD = 64;
/** An entry's length is one byte, which bounds its offsets. */
const MAX_SEGMENTS = 24;

/** The pieces in one packet. */
export class Content {
  /** @type {Piece[]} */
  pieces = [];
  #segments = 0;

  /** @param {{audience: string, size: number}} recipients */
  constructor({ audience, size }) {
    this.audience = audience;
    this.size = Math.min(size, wire.MAX_ENTRIES);
    this.room = wire.bodyLimit(size);
  }

  /** Adds as much of a piece as fits, and returns how much that is. @param {Piece} piece */
  add(piece) {
    const { reliable } = piece.batch;
    const isSegment = reliable && !continues(this.pieces.at(-1), piece);
    // The body's limit allows for one offset in each entry.
    const overhead = !isSegment ? 0 : this.#segments ? 6 + 4 * this.size : 3;
    const length = Math.min(piece.end - piece.start, this.room - overhead);
    const isCut = length < piece.end - piece.start;
    if (length <= 0 || (isCut && !reliable) || this.#segments === MAX_SEGMENTS) return 0;
    this.pieces.push({ ...piece, end: piece.start + length });
    this.room -= length + overhead;
    this.#segments += Number(isSegment);
    return length;
  }

  /** The offsets for the entry, and the fields of the body. */
  write() {
    /** @type {[number[], ArrayLike<number>[]]} */
    const [offsets, fields] = [[], []];
    let [head, length] = [0, 0];
    this.pieces.forEach((piece, index) => {
      const { batch, offset, start, end } = piece;
      if (batch.reliable) {
        if (!continues(this.pieces[index - 1], piece)) {
          offsets.push(...wire.varint(offset + start));
          [head, length] = [fields.length, 0];
        }
        length += end - start;
        fields[head] = [batch.channel, ...wire.varint(length)];
      }
      fields.push(batch.bytes.subarray(start, end));
    });
    return { offsets, fields };
  }
}

/** @type {(last: Piece | undefined, next: Piece) => boolean} */
const continues = (last, next) =>
  !!last?.batch.reliable &&
  last.batch.channel === next.batch.channel &&
  last.offset + last.end === next.offset + next.start;

export class Queue {
  /** @type {Piece[]} What goes as soon as it can, oldest first. */
  small = [];
  /** @type {Channel[]} By number. */
  channels = [];
  /** The memory that reliable messages hold. */
  cost = 0;
  #smallBytes = Array(wire.CHANNELS + 1).fill(0);

  /** @param {Batch} batch */
  push(batch) {
    const piece = { batch, offset: 0, start: 0, end: batch.bytes.length };
    if (!batch.reliable) {
      if (this.#smallBytes[wire.CHANNELS] > MAX_UNRELIABLE_BYTES) return;
    } else {
      this.channels[batch.channel] ??= { batches: [], end: 0, acked: new wire.Ranges(), bulk: [] };
      const channel = this.channels[batch.channel];
      [piece.offset, channel.end] = [channel.end, channel.end + piece.end];
      channel.batches.push({ ...piece });
      this.cost += piece.end + wire.PIECE_COST;
      if (channel.bulk.length || this.#smallBytes[batch.channel] + piece.end > wire.SMALL) {
        return void channel.bulk.push(piece);
      }
    }
    this.#count(piece, piece.end);
    this.small.push(piece);
  }

  /** @type {(piece: Piece, bytes: number) => void} */
  #count({ batch }, bytes) {
    this.#smallBytes[batch.reliable ? batch.channel : wire.CHANNELS] += bytes;
  }

  /** Whether a reliable piece has arrived. @param {Piece} piece */
  isAcked({ batch, offset, start, end }) {
    return this.channels[batch.channel].acked.firstMissing(offset + start) >= offset + end;
  }

  /** Queues reliable pieces again, ahead of what is new. @param {Piece[]} pieces */
  resend(pieces) {
    const missing = pieces.filter((piece) => !this.isAcked(piece)).map((piece) => ({ ...piece }));
    for (const piece of missing) this.#count(piece, piece.end - piece.start);
    this.small = missing.concat(this.small);
  }

  /** @param {Piece} piece */
  acknowledge({ batch, offset, start, end }) {
    const { acked, batches } = this.channels[batch.channel];
    acked.insert(offset + start, offset + end);
    while (batches.length && batches[0].offset + batches[0].end <= acked.firstMissing(0)) {
      this.cost -= batches[0].end + wire.PIECE_COST;
      batches.shift();
    }
  }

  /**
   * Moves into `content` what has its recipients, from `small` or from a channel's `bulk`.
   * Unreliable messages from before `cutoff` are dropped.
   * @type {(pieces: Piece[], content: Content, cutoff: number) => void}
   */
  take(pieces, content, cutoff) {
    let passedUnreliable = false;
    for (let at = 0; at < Math.min(pieces.length, LOOKAHEAD); ) {
      const piece = pieces[at];
      const { audience, reliable, sentAt } = piece.batch;
      if (audience !== content.audience) {
        passedUnreliable ||= !reliable;
        at++;
        continue;
      }
      // Overtaking an older `latest` message would make the receiver drop that one.
      if (!reliable && passedUnreliable) return;
      const isStale = reliable ? this.isAcked(piece) : sentAt < cutoff;
      const taken = isStale ? piece.end - piece.start : content.add(piece);
      if (pieces === this.small) this.#count(piece, -taken);
      piece.start += taken;
      if (piece.start < piece.end) return;
      if (at === 0) pieces.shift();
      else pieces.splice(at, 1);
    }
  }

  /** The same reliable messages in new streams, for a peer that has started afresh. */
  restarted() {
    const queue = new Queue();
    for (const { batch } of this.channels.flatMap((it) => it.batches)) queue.push(batch);
    return queue;
  }

  /** Whether all reliable batches before `serial` have arrived. @param {number} serial */
  hasDelivered(serial) {
    return this.channels.every(({ batches }) => !(batches[0]?.batch.serial < serial));
  }

  get backlog() {
    return this.channels.reduce((sum, { end, acked }) => sum + end - acked.firstMissing(0), 0);
  }

  /** @returns {Progress | null} */
  get progress() {
    for (const { batches, acked } of this.channels.filter((it) => it.batches.length)) {
      const [{ batch, offset, end }] = batches;
      const total = new wire.Reader(batch.bytes).varint();
      const done = Math.max(0, acked.firstMissing(0) - offset - (end - total));
      if (total > wire.SMALL) return { done, total };
    }
    return null;
  }
}
