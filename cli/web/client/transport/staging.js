// The messages of the current burst, encoded once for all their recipients.

import { concat } from "../packet.js";
import { bodyLimit, Kind, SMALL, varint } from "./wire.js";

/** @import { Batch } from "./queue.js" */

/** @typedef {{reliable: boolean, latest: boolean, channel: number}} SendOptions */

/** What a frame adds to its data, at most. */
const FRAME_OVERHEAD = 12;

export class Staging {
  nextSerial = 0;
  /** The bytes that wait. */
  length = 0;
  /** @type {{to: number[], audience: string, reliable: boolean, channel: number, length: number, fields: ArrayLike<number>[]}[]} */
  #batches = [];
  #nextMessage = 0;

  /** @type {(to: number[], message: Uint8Array, options: SendOptions) => void} */
  push(to, message, { reliable, latest, channel }) {
    if (reliable) return this.#add(to, true, channel, varint(message.length), message);
    const partLength = bodyLimit(to.length) - FRAME_OVERHEAD;
    const count = Math.ceil(message.length / partLength) || 1;
    const kind = latest ? Kind.LATEST : count > 1 ? Kind.FRAGMENT : Kind.UNRELIABLE;
    const number = kind === Kind.UNRELIABLE ? undefined : varint(this.#nextMessage++);
    for (let index = 0; index < count; index++) {
      const part = message.subarray(index * partLength, (index + 1) * partLength);
      const fragment = number ? [...number, index, count] : [];
      this.#add(to, false, 0, [(kind << 4) | channel, ...fragment, ...varint(part.length)], part);
    }
  }

  /** @type {(to: number[], reliable: boolean, channel: number, head: number[], data: Uint8Array) => void} */
  #add(to, reliable, channel, head, data) {
    const [audience, length] = [to.join(), head.length + data.length];
    let last = this.#batches.at(-1);
    const isSame = last?.audience === audience && last.reliable === reliable;
    const limit = reliable ? SMALL : bodyLimit(to.length);
    if (!last || !isSame || last.channel !== channel || last.length + length > limit) {
      last = { to, audience, reliable, channel, length: 0, fields: [] };
      this.#batches.push(last);
    }
    last.fields.push(head, data);
    last.length += length;
    this.length += length;
  }

  /** The batches, each with its recipients' client ids. @type {(now: number) => [number[], Batch][]} */
  take(now) {
    this.length = 0;
    return this.#batches.splice(0).map(({ to, audience, reliable, channel, fields }) => {
      const [serial, bytes] = [this.nextSerial++, concat(fields)];
      return [to, { serial, audience, size: to.length, channel, reliable, bytes, sentAt: now }];
    });
  }
}
