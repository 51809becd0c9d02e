// Puts the packets for several peers in few datagrams. Equal bodies are written once.

import { concat } from "../packet.js";
import { HEADER_LENGTH, MAX_DATAGRAM, MAX_ENTRIES, PACKET_TYPE, varint } from "./wire.js";

/** @import { Bytes } from "../basics.js" */

/** @typedef {{recipient: number, entry: number[], body: Bytes}} Part A packet for one peer. */
/** @typedef {{length: number, recipients: Set<number>, sections: Part[][]}} Datagram */

/** What a section adds to its entries and body, at most. */
export const SECTION_OVERHEAD = 3;

/** @type {(a: Bytes, b: Bytes) => boolean} */
const areEqual = (a, b) => a.length === b.length && a.every((byte, index) => byte === b[index]);

export class Packer {
  /** @type {Datagram[]} */
  datagrams = [];

  /** Takes at most one packet for each peer. @param {Part[]} parts */
  add(parts) {
    /** @type {Part[][]} */
    const groups = [];
    for (const part of parts) {
      const group = groups.find(([first]) => areEqual(first.body, part.body));
      if (group) group.push(part);
      else groups.push([part]);
    }
    for (const group of groups) {
      while (group.length) {
        let [length, count] = [SECTION_OVERHEAD + group[0].body.length, 0];
        for (const { entry } of group.slice(0, MAX_ENTRIES)) {
          if (count && HEADER_LENGTH + length + 2 + entry.length > MAX_DATAGRAM) break;
          [length, count] = [length + 2 + entry.length, count + 1];
        }
        this.#addSection(group.splice(0, count), length);
      }
    }
  }

  /** @type {(parts: Part[], length: number) => void} */
  #addSection(parts, length) {
    const isNew = (/** @type {Datagram} */ it) =>
      !parts.some((p) => it.recipients.has(p.recipient));
    let last = this.datagrams.at(-1);
    if (!last || last.length + length > MAX_DATAGRAM || !isNew(last)) {
      last = { length: HEADER_LENGTH, recipients: new Set(), sections: [] };
      this.datagrams.push(last);
    }
    last.length += length;
    last.sections.push(parts);
    for (const { recipient } of parts) last.recipients.add(recipient);
  }

  /** The datagrams, from the player with this client id and tag. @type {(sender: number, tag: number) => Bytes[]} */
  write(sender, tag) {
    return this.datagrams.map(({ recipients, sections }) => {
      const destination = recipients.size === 1 ? sections[0][0].recipient : 0;
      /** @type {ArrayLike<number>[]} */
      const fields = [[0x45, 0x4e, 1, PACKET_TYPE, tag & 255, tag >> 8, sender, destination]];
      for (const parts of sections) {
        fields.push([parts.length]);
        for (const { recipient, entry } of parts) fields.push([recipient, entry.length, ...entry]);
        fields.push(varint(parts[0].body.length), parts[0].body);
      }
      return concat(fields);
    });
  }
}
