// Neon packets, which every path carries.

/** @import { Bytes } from "./basics.js" */

export const EVERYONE = 0;
export const HOST = 1;
export const FIRST_GAME_TYPE = 0x10;
export const HEADER_LENGTH = 8;
const MAGIC = 0x4e45;
const VERSION = 1;

export const Type = Object.freeze({
  CONNECT_REQUEST: 0x01,
  CONNECT_ACCEPT: 0x02,
  CONNECT_DENY: 0x03,
  SESSION_CONFIG: 0x04,
  PACKET_TYPE_REGISTRY: 0x05,
  PING: 0x0b,
  PONG: 0x0c,
  DISCONNECT_NOTICE: 0x0d,
  ACK: 0x0e,
  RECONNECT_REQUEST: 0x0f,
});

/** @typedef {{type: number, sender: number, destination: number, sequence?: number}} Header */
/** @typedef {Required<Header> & {payload: Bytes}} Packet */

/**
 * @param {Header} header
 * @param {Uint8Array} payload
 */
export function encode({ type, sequence = 0, sender, destination }, payload) {
  const bytes = new Uint8Array(HEADER_LENGTH + payload.length);
  bytes.set([MAGIC, MAGIC >> 8, VERSION, type, sequence, sequence >> 8, sender, destination]);
  bytes.set(payload, HEADER_LENGTH);
  return bytes;
}

/**
 * Gives `handle` the packet in a socket's or a channel's message, unless it is malformed.
 * @param {unknown} message
 * @param {(packet: Packet, bytes: Bytes) => void} handle It may read the payload with a {@link Reader}.
 */
export function decode(message, handle) {
  if (!(message instanceof ArrayBuffer) || message.byteLength < HEADER_LENGTH) return;
  const bytes = new Uint8Array(message);
  if ((bytes[0] | (bytes[1] << 8)) !== MAGIC || bytes[2] !== VERSION) return;
  try {
    handle(
      {
        type: bytes[3],
        sequence: bytes[4] | (bytes[5] << 8),
        sender: bytes[6],
        destination: bytes[7],
        payload: bytes.subarray(HEADER_LENGTH),
      },
      bytes,
    );
  } catch (error) {
    if (!(error instanceof CutShort)) throw error;
  }
}

class CutShort extends Error {}

/** Reads a payload from its start. Integers are little-endian. */
export class Reader {
  #bytes;
  #at = 0;

  /** @param {Bytes} bytes */
  constructor(bytes) {
    this.#bytes = bytes;
  }

  /** The next `length` bytes, or all the rest. */
  bytes(length = this.#bytes.length - this.#at) {
    if (this.#at + length > this.#bytes.length) throw new CutShort();
    this.#at += length;
    return this.#bytes.subarray(this.#at - length, this.#at);
  }

  /** @param {1 | 2 | 4} length */
  uint(length) {
    return this.bytes(length).reduceRight((value, byte) => value * 256 + byte, 0);
  }

  u64() {
    return BigInt(this.uint(4)) | (BigInt(this.uint(4)) << 32n);
  }
}

/** @param {number} value */
export const u16 = (value) => [value & 255, (value >> 8) & 255];
/** @param {number} value */
export const u32 = (value) => [...u16(value), ...u16(value >> 16)];
/** @param {bigint} value */
export const u64 = (value) => [...u32(Number(value & 0xffffffffn)), ...u32(Number(value >> 32n))];

/**
 * Joins fields into a payload.
 * @param {ArrayLike<number>[]} fields
 */
export function concat(fields) {
  const bytes = new Uint8Array(fields.reduce((sum, field) => sum + field.length, 0));
  let at = 0;
  for (const field of fields) {
    bytes.set(field, at);
    at += field.length;
  }
  return bytes;
}

const now = () => BigInt(Math.round(performance.now() * 1000));

/** A smoothed round-trip time, measured by pings that carry their own time of sending. */
export class RoundTrip {
  /** @type {number | null} In milliseconds. */
  value = null;

  /** The payload of a PING. */
  static ping() {
    return concat([u64(now())]);
  }

  /** @param {Bytes} pong The payload of a PONG. */
  measure(pong) {
    const sample = Number(now() - new Reader(pong).u64()) / 1000;
    if (sample >= 0) this.value = this.value === null ? sample : (this.value * 3 + sample) / 4;
  }
}
