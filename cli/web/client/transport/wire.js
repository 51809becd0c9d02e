// Packet format 2. docs/transport.md is the reference.

/** @import { Bytes } from "../basics.js" */

export const PACKET_TYPE = 0x13;
export const HEADER_LENGTH = 8;
export const MAX_DATAGRAM = 1160;
export const MAX_ENTRIES = 32;
export const MAX_ACK_RUNS = 8;
export const MAX_RELIABLE = 16 << 20;
export const MAX_UNRELIABLE = 16 << 10;
export const MAX_BACKLOG = 32 << 20;
export const CHANNELS = 16;
/** A reliable message over this is sent behind smaller ones, and has its progress reported. */
export const SMALL = 16 << 10;
/** What keeping a piece of a stream costs beyond its bytes, so that tiny pieces are bounded too. */
export const PIECE_COST = 64;

export const Urgency = Object.freeze({ NONE: 0, LAZY: 1, SOON: 2, NOW: 3 });
/** By urgency, in milliseconds. */
export const ACK_DELAY = [0, 200, 35, 0];
export const Kind = Object.freeze({ SEGMENT: 0, UNRELIABLE: 1, FRAGMENT: 2, LATEST: 3 });
const HAS_ACK = 4;
const HAS_GENERATION = 8;

/** @typedef {[start: number, end: number]} Range */
/** @typedef {{delay: number, runs: Range[]}} Ack The delay is in milliseconds. Newest run first. */
/** @typedef {{tag: number, generation: number, ack?: Ack, urgency: number, number: number}} Entry */
/** @typedef {{kind: number, channel: number, message: number, index: number, count: number, data: Bytes}} Frame */

export class Malformed extends Error {}

export class Reader {
  at = 0;

  /** @param {Bytes} bytes */
  constructor(bytes) {
    this.bytes = bytes;
  }

  get isEmpty() {
    return this.at >= this.bytes.length;
  }

  u8() {
    if (this.isEmpty) throw new Malformed();
    return this.bytes[this.at++];
  }

  u16() {
    return this.u8() | (this.u8() << 8);
  }

  varint() {
    for (let value = 0, scale = 1; scale < 2 ** 49; scale *= 128) {
      const byte = this.u8();
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    throw new Malformed();
  }

  /** @param {number} length */
  skip(length) {
    if (this.at + length > this.bytes.length) throw new Malformed();
    this.at += length;
  }

  /** @param {number} length */
  take(length) {
    this.skip(length);
    return this.bytes.subarray(this.at - length, this.at);
  }
}

/** @param {number} value */
export function varint(value) {
  const bytes = [];
  for (; value >= 128; value = Math.floor(value / 128)) bytes.push((value % 128) | 128);
  bytes.push(value);
  return bytes;
}

/**
 * The longest body that leaves room for the usual entries of this many recipients.
 * @param {number} recipients
 */
export const bodyLimit = (recipients) =>
  MAX_DATAGRAM - HEADER_LENGTH - 27 - 16 * Math.min(recipients, MAX_ENTRIES);

/**
 * Passes on each entry for the client id `me` in a datagram, which may hold several packets.
 * @param {Bytes} datagram
 * @param {number} me
 * @param {(author: number, tag: number, entry: Reader, body: Reader) => void} handle
 */
export function readDatagram(datagram, me, handle) {
  const reader = new Reader(datagram);
  while (!reader.isEmpty) {
    if (reader.u16() !== 0x4e45 || reader.u8() !== 1 || reader.u8() !== PACKET_TYPE) return;
    const [tag, sender, destination] = [reader.u16(), reader.u8(), reader.u8()];
    // The relay names itself as the sender, and the author where the destination was.
    const author = sender || destination;
    while (datagram[reader.at] <= MAX_ENTRIES) {
      let mine;
      for (let count = reader.u8(); count > 0; count--) {
        if (reader.u8() === me && !mine) mine = reader.take(reader.u8());
        else reader.skip(reader.u8());
      }
      const body = reader.take(reader.varint());
      if (body.length > MAX_DATAGRAM) return;
      if (mine) {
        ignoreMalformed(() => handle(author, tag, new Reader(mine), new Reader(body)));
      }
    }
  }
}

/** @param {() => void} read */
export function ignoreMalformed(read) {
  try {
    read();
  } catch (error) {
    if (!(error instanceof Malformed)) throw error;
  }
}

/** @type {(reader: Reader) => Entry} */
export function readEntry(reader) {
  const [flags, tag] = [reader.u8(), reader.u16()];
  const generation = flags & HAS_GENERATION ? reader.varint() : 0;
  const ack = flags & HAS_ACK ? readAck(reader) : undefined;
  return { tag, generation, ack, urgency: flags & 3, number: flags & 3 ? reader.varint() : 0 };
}

/** @type {(reader: Reader) => Ack} */
function readAck(reader) {
  const [delay, count] = [reader.varint() / 10, reader.u8()];
  if (count < 1 || count > MAX_ACK_RUNS) throw new Malformed();
  /** @type {Range[]} */
  const runs = [];
  for (let index = 0; index < count; index++) {
    const end = index === 0 ? reader.varint() : runs[index - 1][0] - reader.varint();
    const start = end - reader.varint();
    if (start < 0) throw new Malformed();
    runs.push([start, end]);
  }
  return { delay, runs };
}

/** @param {Entry} entry */
export function writeEntry({ tag, generation, ack, urgency, number }) {
  const bytes = [urgency | (ack ? HAS_ACK : 0) | (generation ? HAS_GENERATION : 0)];
  bytes.push(tag & 255, tag >> 8);
  if (generation) bytes.push(...varint(generation));
  if (ack) bytes.push(...varint(Math.floor(ack.delay * 10)), ack.runs.length);
  ack?.runs.forEach(([start, end], index) => {
    bytes.push(...varint(index ? ack.runs[index - 1][0] - end : end), ...varint(end - start));
  });
  if (urgency) bytes.push(...varint(number));
  return bytes;
}

/** @type {(reader: Reader) => Frame} */
export function readFrame(reader) {
  const first = reader.u8();
  const kind = first >> 4;
  const [message, index, count] =
    kind >= Kind.FRAGMENT ? [reader.varint(), reader.u8(), reader.u8()] : [0, 0, 1];
  if (kind > Kind.LATEST || index >= count || count > 32) throw new Malformed();
  return { kind, channel: first & 15, message, index, count, data: reader.take(reader.varint()) };
}

/** A set of numbers, as sorted ranges that do not touch. */
export class Ranges {
  /** @type {Range[]} */
  list = [];

  /** @type {(start: number, end: number) => void} */
  insert(start, end) {
    const { list } = this;
    const after = list.findLastIndex((range) => range[0] <= end) + 1;
    let first = after;
    while (first > 0 && list[first - 1][1] >= start) first--;
    if (first < after) {
      [start, end] = [Math.min(start, list[first][0]), Math.max(end, list[after - 1][1])];
    }
    list.splice(first, after - first, [start, end]);
  }

  /** The first number from `start` on that is not in the set. @param {number} start */
  firstMissing(start) {
    return Math.max(start, this.list.findLast((range) => range[0] <= start)?.[1] ?? 0);
  }
}
