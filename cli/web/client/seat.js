// A seat in a Neon session, reached through `/neon` and taken again after each break.

import { LanternfishError, toText } from "./basics.js";
import { Line, socketUrl } from "./line.js";
import {
  concat,
  decode,
  EVERYONE,
  encode,
  HOST,
  Reader,
  RoundTrip,
  Type,
  u16,
  u32,
  u64,
} from "./packet.js";

/** @import { Bytes } from "./basics.js" */
/** @import { Packet } from "./packet.js" */

/** Behind this many unsent bytes a packet would arrive stale, so it is lost as on a network. */
const MAX_BACKLOG = 256 * 1024;

/** @typedef {{session: number, id: number, token: bigint}} Ticket */
/** @typedef {{session: number, name: Bytes, gameId: number}} Application */
/**
 * @typedef {object} SeatOwner
 * @property {(isSeated: boolean) => void} changed
 * @property {(packet: Packet) => void} received
 * @property {(error: LanternfishError) => void} failed
 */

export class Seat {
  isSeated = false;
  #claim;
  #owner;
  #line;

  /**
   * @param {string | URL} server
   * @param {Ticket | Application} claim
   * @param {SeatOwner} owner
   * @param {boolean} insists Whether to dial again even if the first try fails.
   */
  constructor(server, claim, owner, insists) {
    this.#claim = claim;
    this.#owner = owner;
    this.#line = new Line(
      socketUrl(server, "neon"),
      {
        opened: () => this.#request(),
        received: (message) => decode(message, (packet) => this.#receive(packet)),
        probe: () =>
          this.isSeated ? this.send(Type.PING, this.id, RoundTrip.ping()) : this.#request(),
        lost: () => this.#setSeated(false),
        failed: owner.failed,
      },
      insists,
    );
  }

  /** The client id, or 0 before the first accept. */
  get id() {
    return "id" in this.#claim ? this.#claim.id : EVERYONE;
  }

  /**
   * Sends a packet, or drops it if the seat is not held.
   * @param {number} type
   * @param {number} destination
   * @param {Uint8Array} payload
   */
  send(type, destination, payload, sequence = 0) {
    if (!this.isSeated || this.#line.backlog > MAX_BACKLOG) return;
    this.#line.send(encode({ type, sequence, sender: this.id, destination }, payload));
  }

  close() {
    this.isSeated = false;
    this.#line.close();
  }

  #request() {
    const claim = this.#claim;
    const [type, fields] =
      "token" in claim
        ? [Type.RECONNECT_REQUEST, [u64(claim.token), u32(claim.session), [claim.id]]]
        : [
            Type.CONNECT_REQUEST,
            [[1], u16(claim.name.length), claim.name, u32(claim.session), u32(claim.gameId)],
          ];
    this.#line.send(encode({ type, sender: this.id, destination: HOST }, concat(fields)));
  }

  /** @param {Packet} packet */
  #receive(packet) {
    const reader = new Reader(packet.payload);
    if (packet.type === Type.CONNECT_ACCEPT) {
      this.#claim = { id: reader.uint(1), session: reader.uint(4) | 0, token: reader.u64() };
      this.#line.settle();
      this.#setSeated(true);
    } else if (packet.type === Type.CONNECT_DENY && !this.isSeated) {
      this.close();
      this.#owner.failed(new LanternfishError("DENIED", toText(reader.bytes(reader.uint(2)))));
    } else if (this.isSeated) {
      if (packet.type === Type.PING) this.send(Type.PONG, packet.sender, reader.bytes(8));
      this.#owner.received(packet);
    }
  }

  /** @param {boolean} isSeated */
  #setSeated(isSeated) {
    if (isSeated === this.isSeated) return;
    this.isSeated = isSeated;
    this.#owner.changed(isSeated);
  }
}
