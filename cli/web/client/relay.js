// The connection to the relay: a seat in a Neon session on `/neon`, taken again after each break.

import { LanternfishError, toText } from "./basics.js";
import { concat, decode, EVERYONE, encode, HOST, Reader, Type, u16, u32, u64 } from "./packet.js";
import { Socket } from "./socket.js";

/** @import { Bytes } from "./basics.js" */
/** @import { Packet } from "./packet.js" */

/** Behind this many unsent bytes a packet would arrive stale, so it is lost as on a network. */
const MAX_BACKLOG = 256 * 1024;

/** @typedef {{session: number, id: number, token: bigint}} Ticket */
/** @typedef {{session: number, name: Bytes, gameId: number}} JoinRequest */
/**
 * @typedef {object} RelayOwner
 * @property {(isSeated: boolean) => void} changed
 * @property {(packet: Packet, bytes: Bytes) => void} received `bytes` is the whole message.
 * @property {(error: LanternfishError) => void} failed
 */

export class Relay {
  isSeated = false;
  #claim;
  #owner;
  #socket;

  /**
   * @param {string | URL} server
   * @param {Ticket | JoinRequest} claim
   * @param {RelayOwner} owner
   * @param {boolean} isResuming Whether to wait out an outage even before the first accept.
   */
  constructor(server, claim, owner, isResuming) {
    this.#claim = claim;
    this.#owner = owner;
    this.#socket = new Socket(server, "neon", {
      timeoutTicks: 4,
      opened: () => this.#request(),
      received: (message) => decode(message, (packet, bytes) => this.#receive(packet, bytes)),
      probe: () =>
        this.isSeated ? this.send(Type.PING, this.id, concat([u64(0n)])) : this.#request(),
      lost: () => this.#setSeated(false),
      failed: owner.failed,
    });
    if (isResuming) this.#socket.accepted();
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
    this.sendPacket(encode({ type, sequence, sender: this.id, destination }, payload));
  }

  /** @param {Bytes} packet With its header. */
  sendPacket(packet) {
    if (this.isSeated && this.#socket.backlog <= MAX_BACKLOG) this.#socket.send(packet);
  }

  close() {
    this.isSeated = false;
    this.#socket.close();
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
    this.#socket.send(encode({ type, sender: this.id, destination: HOST }, concat(fields)));
  }

  /** @type {(packet: Packet, bytes: Bytes) => void} */
  #receive(packet, bytes) {
    const reader = new Reader(packet.payload);
    if (packet.type === Type.CONNECT_ACCEPT) {
      this.#claim = { id: reader.uint(1), session: reader.uint(4) | 0, token: reader.u64() };
      this.#socket.accepted();
      this.#setSeated(true);
    } else if (packet.type === Type.CONNECT_DENY && !this.isSeated) {
      this.close();
      this.#owner.failed(new LanternfishError("DENIED", toText(reader.bytes(reader.uint(2)))));
    } else if (this.isSeated) {
      // A ping to one's own id comes back as it went, and is its own answer.
      if (packet.type === Type.PING && packet.sender !== this.id)
        this.send(Type.PONG, packet.sender, reader.bytes(8));
      this.#owner.received(packet, bytes);
    }
  }

  /** @param {boolean} isSeated */
  #setSeated(isSeated) {
    if (isSeated === this.isSeated) return;
    this.isSeated = isSeated;
    this.#owner.changed(isSeated);
  }
}
