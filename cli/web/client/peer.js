// One other player: the path to it, and the reliable messages each way.

import { RECONNECT_WINDOW_MS } from "./line.js";
import { Link } from "./link.js";
import { RoundTrip, Type } from "./packet.js";
import { Receiver, Sender } from "./reliable.js";

/** @import { Bytes } from "./basics.js" */
/** @import { Signal } from "./link.js" */
/** @import { Packet } from "./packet.js" */
/** @import { Seat } from "./seat.js" */

/** @typedef {"direct" | "turn" | "relay" | "none" | "self"} Path */
/**
 * @typedef {object} Player A view that stays up to date.
 * @property {string} id
 * @property {string} name
 * @property {Path} path
 * @property {number | null} roundTrip In milliseconds, once it is measured.
 */
/**
 * @typedef {object} PeerOwner
 * @property {() => Seat | undefined} seat
 * @property {() => boolean} isListening Whether the game has the room yet. A link may open sooner.
 * @property {(to: string, signal: Signal) => void} signal
 * @property {(from: Player, data: Bytes, reliable: boolean) => void} deliver
 * @property {(event: "join" | "leave" | "path" | "gap", player: Player) => void} report
 * @property {() => void} linkChanged
 */

export const MAX_UNRELIABLE = 1152;
const UNREACHED_AFTER_TICKS = 3;
const FIRST_PATIENCE_MS = 300;
/** A player polled at 60 Hz answers a frame late. */
const PATIENCE_MARGIN_MS = 40;

export class Peer {
  /** @type {Link | undefined} */
  link;
  #owner;
  #sender;
  #receiver = new Receiver();
  #relayRoundTrip = new RoundTrip();
  #silentTicks = 0;
  /** @type {number | undefined} */
  #leftAt;
  #isAbandoned = false;
  #repeatTimer = 0;
  #repeatAt = Infinity;

  /**
   * @param {{id: string, name: string, clientId: number, stream: number}} facts
   * @param {PeerOwner} owner
   */
  constructor({ id, name, clientId, stream }, owner) {
    /** @type {Player} */
    this.player = { id, name, path: "none", roundTrip: null };
    this.clientId = clientId;
    this.#owner = owner;
    this.#sender = new Sender(stream);
  }

  get isPresent() {
    return this.#leftAt === undefined;
  }

  /** Whether it has all that can be delivered to it. */
  get isFlushed() {
    return this.#sender.isIdle || !this.isPresent;
  }

  /** @param {boolean} isPresent */
  setPresent(isPresent) {
    this.#leftAt = isPresent ? undefined : performance.now();
    this.#owner.report(isPresent ? "join" : "leave", this.player);
    if (!isPresent) return this.unlink();
    [this.#isAbandoned, this.#silentTicks] = [false, 0];
    this.greet();
  }

  /** Starts afresh on a path that has just become usable. */
  greet() {
    this.#ping();
    this.#sender.hurry();
    this.#transmit();
    this.#review();
  }

  /**
   * @param {boolean} initiates
   * @param {RTCConfiguration} configuration
   */
  plan(initiates, configuration) {
    this.link ??= new Link({
      ids: { sender: this.#owner.seat()?.id ?? 0, destination: this.clientId },
      signal: (signal) => this.#owner.signal(this.player.id, signal),
      received: (packet) => this.receive(packet),
      changed: () => {
        this.greet();
        this.#owner.linkChanged();
      },
    });
    this.link.follow(initiates, configuration);
  }

  unlink() {
    this.link?.close();
    this.link = undefined;
    this.#owner.linkChanged();
    this.#review();
  }

  /** @param {Bytes} message */
  accepts(message) {
    return !this.isPresent || this.#sender.hasRoomFor(message);
  }

  /** @param {Bytes} message */
  sendReliably(message) {
    if (!this.#sender.hasRoomFor(message)) this.#abandon();
    if (this.#isAbandoned) return;
    this.#sender.push(message);
    this.#transmit();
  }

  /**
   * Sends one packet by the best path that there is.
   * @param {number} type
   * @param {Uint8Array} payload
   */
  send(type, payload) {
    if (this.link?.isOpen) this.link.send(type, payload);
    else if (this.isPresent) this.#owner.seat()?.send(type, this.clientId, payload);
  }

  /** @param {Packet} packet */
  receive({ type, payload }) {
    if (!this.#owner.isListening()) return;
    const wasUnreached = this.#silentTicks > UNREACHED_AFTER_TICKS;
    this.#silentTicks = 0;
    if (type === Type.PONG) {
      this.#relayRoundTrip.measure(payload);
    } else if (type === Type.RECEIPT) {
      this.#sender.acknowledge(payload);
      this.#transmit();
    } else if (type === Type.FRAGMENT) {
      this.#receiveFragment(payload);
    } else if (type === Type.UNRELIABLE && payload.length <= MAX_UNRELIABLE) {
      this.#owner.deliver(this.player, payload.slice(), false);
    }
    if (wasUnreached) this.greet();
  }

  /** Call once a second. */
  tick() {
    if (this.#leftAt === undefined) {
      this.#silentTicks = this.link?.isOpen ? 0 : this.#silentTicks + 1;
      this.#ping();
      this.#review();
    } else if (performance.now() - this.#leftAt > RECONNECT_WINDOW_MS) {
      this.#abandon();
    }
  }

  /** Brings the player's path and round trip up to date. */
  #review() {
    const { link, player } = this;
    const [before, state] = [player.path, link?.state];
    const isRelayed =
      this.isPresent && this.#owner.seat()?.isSeated && this.#silentTicks <= UNREACHED_AFTER_TICKS;
    if (link && (state === "direct" || state === "turn")) {
      [player.path, player.roundTrip] = [state, link.roundTrip.value];
    } else {
      [player.path, player.roundTrip] = isRelayed
        ? ["relay", this.#relayRoundTrip.value]
        : ["none", null];
    }
    if (this.isPresent && player.path !== before) this.#owner.report("path", player);
  }

  /** @param {Bytes} payload */
  #receiveFragment(payload) {
    const outcome = this.#receiver.receive(payload);
    if (!outcome) return;
    this.send(Type.RECEIPT, this.#receiver.receipt());
    if (outcome.gap) this.#owner.report("gap", this.player);
    for (const message of outcome.messages) this.#owner.deliver(this.player, message, true);
  }

  #ping() {
    if (!this.link?.isOpen) this.send(Type.PING, RoundTrip.ping());
  }

  #transmit() {
    if (!this.isPresent) return;
    const [now, roundTrip] = [performance.now(), this.player.roundTrip];
    const patience = roundTrip === null ? FIRST_PATIENCE_MS : roundTrip * 2 + PATIENCE_MARGIN_MS;
    for (const payload of this.#sender.transmit(now, patience)) this.send(Type.FRAGMENT, payload);
    const dueAt = this.#sender.dueAt;
    if (dueAt >= this.#repeatAt) return;
    clearTimeout(this.#repeatTimer);
    this.#repeatAt = dueAt;
    this.#repeatTimer = setTimeout(
      () => {
        this.#repeatAt = Infinity;
        this.#transmit();
      },
      dueAt - now + 1,
    );
  }

  #abandon() {
    if (!this.#isAbandoned) this.#sender.abandon();
    this.#isAbandoned = true;
  }
}
