// A client in a plain Neon session, whose host may be any Neon library.

import { Body, Emitter, LanternfishError, toBytes, toText } from "./basics.js";
import { checkOptions, integer, SERVER, TEXT } from "./options.js";
import {
  concat,
  EVERYONE,
  FIRST_GAME_TYPE,
  HEADER_LENGTH,
  HOST,
  Reader,
  RoundTrip,
  Type,
  u16,
} from "./packet.js";
import { Relay } from "./relay.js";

/** @import { Bytes, Data } from "./basics.js" */
/** @import { Kind } from "./options.js" */
/** @import { Packet } from "./packet.js" */

/**
 * @typedef {object} SessionOptions
 * @property {string | URL} server
 * @property {number} session
 * @property {string} name
 * @property {number} [gameId] Shown to the host.
 * @property {number[]} [reliableTypes] The packet types that every peer acknowledges and repeats.
 */
/** @typedef {{version: number, tickRate: number, maxPacketSize: number}} SessionConfig */
/** @typedef {{type: number, name: string, description: string}} PacketType */
/**
 * @typedef {object} SessionEvents
 * @property {Body & {from: number, type: number}} packet
 * @property {SessionConfig} config
 * @property {PacketType[]} registry
 * @property {number} leave The id of a client that left.
 * @property {Body & {to: number, type: number}} undelivered A reliable packet that was never acknowledged.
 * @property {boolean} connection Whether the seat is held. The session resumes by itself.
 * @property {LanternfishError | undefined} close
 */

const MAX_PAYLOAD = 65507 - HEADER_LENGTH;
const TICK_MS = 250;
const TICKS_TO_PING = 4;
const TICKS_TO_GIVE_UP = 80;
/** Longer than a sender repeats, and shorter than a host waits to reuse an id. */
const TICKS_TO_FORGET = 120;
const MAX_UNACKNOWLEDGED = 4096;
/** How many of a sender's latest sequences are remembered, to find repeats. */
const REMEMBERED = 16384;
/** @type {Record<keyof SessionOptions, Kind>} */
const OPTIONS = {
  server: SERVER,
  session: integer(1, 2 ** 31 - 1),
  name: ["a string that is not empty", (it) => TEXT[1](it) && it !== ""],
  gameId: integer(-(2 ** 31), 2 ** 32 - 1),
  reliableTypes: ["an array of packet types", Array.isArray],
};

/** @extends {Emitter<SessionEvents>} */
export class Session extends Emitter {
  /** @type {SessionConfig | undefined} The host's settings, once they have come. */
  config;
  /** @type {PacketType[] | undefined} The game's packet types, once they have come. */
  registry;

  #relay;
  #reliableTypes;
  #roundTrip = new RoundTrip();
  #ticker;
  #ticks = 0;
  #sequence = 0;
  #reliableSequence = Math.floor(Math.random() * 0x10000);
  /** @type {Map<number, {type: number, payload: Bytes, waiting: Set<number>, age: number}>} */
  #unacknowledged = new Map();
  /** @type {Map<number, Map<number, number>>} For each sender, the tick at which each sequence came. */
  #seen = new Map();
  /** The peers that a reliable broadcast is owed to. Neon has no roster, so these are the ones heard from. */
  #present = new Set([HOST]);
  #isClosed = false;

  /**
   * @param {SessionOptions} options
   * @returns {Promise<Session>}
   */
  static join(options) {
    return new Promise((resolve, reject) => {
      const session = new Session(checkOptions(options, OPTIONS, ["server", "session", "name"]));
      session.on("connection", () => resolve(session));
      session.on("close", reject);
    });
  }

  /**
   * @private
   * @param {SessionOptions} options
   */
  constructor({ server, session, name, gameId = 0, reliableTypes = [] }) {
    super();
    this.#reliableTypes = new Set(reliableTypes);
    this.#relay = new Relay(
      server,
      { session, name: toBytes(name, 64), gameId },
      {
        changed: (isSeated) => this.emit("connection", isSeated),
        received: (packet) => this.#receive(packet),
        failed: (error) => this.#close(error),
      },
      false,
    );
    this.#ticker = setInterval(() => this.#tick(), TICK_MS);
  }

  /** This client's id. */
  get id() {
    return this.#relay.id;
  }

  /** To the host, in milliseconds, once it is measured. */
  get roundTrip() {
    return this.#roundTrip.value;
  }

  /**
   * Sends a game packet.
   * @param {number} to An id: 1 is the host, and 0 everyone.
   * @param {number} type From 0x10 to 0xFF.
   * @param {Data} data
   */
  send(to, type, data) {
    if (this.#isClosed) throw new LanternfishError("SESSION_ENDED", "this session is closed");
    if (to !== (to & 255) || type !== (type & 255) || type < FIRST_GAME_TYPE) {
      throw new RangeError("ids are from 0 to 254, and game packet types from 0x10 to 0xFF");
    }
    const payload = toBytes(data, MAX_PAYLOAD);
    if (!this.#reliableTypes.has(type))
      return this.#relay.send(type, to, payload, this.#sequence++ & 0xffff);
    if (this.#unacknowledged.size >= MAX_UNACKNOWLEDGED) {
      throw new LanternfishError("BACKLOG", "too many reliable packets are unacknowledged");
    }
    const sequence = this.#reliableSequence++ & 0xffff;
    const waiting = new Set(to === EVERYONE ? this.#present : [to]);
    this.#unacknowledged.set(sequence, { type, payload, waiting, age: 0 });
    this.#relay.send(type, to, payload, sequence);
  }

  leave() {
    this.#close();
  }

  /** @param {Packet} packet */
  #receive(packet) {
    const { type, sender, payload } = packet;
    const reader = new Reader(payload);
    if (sender > HOST && sender !== this.id) this.#present.add(sender);
    if (type >= FIRST_GAME_TYPE) this.#receiveGamePacket(packet);
    else if (type === Type.PONG && sender === HOST) this.#roundTrip.measure(payload);
    else if (type === Type.DISCONNECT_NOTICE) this.#left(sender);
    else if (type === Type.ACK) {
      for (let count = reader.uint(2); count > 0; count--)
        this.#acknowledged(reader.uint(2), sender);
    } else if (type === Type.SESSION_CONFIG) {
      this.config = {
        version: reader.uint(1),
        tickRate: reader.uint(2),
        maxPacketSize: reader.uint(2),
      };
      this.#acknowledge(packet);
      this.emit("config", this.config);
    } else if (type === Type.PACKET_TYPE_REGISTRY) {
      const text = () => toText(reader.bytes(reader.uint(1)));
      const entry = () => ({ type: reader.uint(1), name: text(), description: text() });
      this.registry = Array.from({ length: reader.uint(2) }, entry);
      this.emit("registry", this.registry);
    }
  }

  /** @param {Packet} packet */
  #receiveGamePacket(packet) {
    const { type, sender, sequence, payload } = packet;
    if (this.#reliableTypes.has(type)) {
      this.#acknowledge(packet);
      const seen = this.#seen.get(sender) ?? new Map();
      for (const [old, tick] of seen) {
        if (seen.size < REMEMBERED && this.#ticks - tick < TICKS_TO_FORGET) break;
        seen.delete(old);
      }
      if (seen.has(sequence)) return;
      this.#seen.set(sender, seen.set(sequence, this.#ticks));
    }
    this.emit("packet", Object.assign(new Body(payload.slice()), { from: sender, type }));
  }

  /** @param {Packet} packet */
  #acknowledge({ sender, sequence }) {
    this.#relay.send(Type.ACK, sender, concat([u16(1), u16(sequence)]));
  }

  /** @type {(sequence: number, peer: number) => void} */
  #acknowledged(sequence, peer) {
    const waiting = this.#unacknowledged.get(sequence)?.waiting;
    if (waiting?.delete(peer) && waiting.size === 0) this.#unacknowledged.delete(sequence);
  }

  /** @param {number} id */
  #left(id) {
    if (id <= HOST)
      return this.#close(new LanternfishError("SESSION_ENDED", "the session has ended"));
    this.#present.delete(id);
    this.emit("leave", id);
  }

  #tick() {
    if (this.#ticks++ % TICKS_TO_PING === 0) this.#relay.send(Type.PING, HOST, RoundTrip.ping());
    for (const [sequence, pending] of this.#unacknowledged) {
      const age = ++pending.age;
      if (age >= TICKS_TO_GIVE_UP) this.#giveUp(sequence);
      else if (age === 2 || age % TICKS_TO_PING === 0) {
        for (const to of pending.waiting)
          this.#relay.send(pending.type, to, pending.payload, sequence);
      }
    }
  }

  /** @param {number} sequence */
  #giveUp(sequence) {
    const pending = this.#unacknowledged.get(sequence);
    if (!pending) return;
    this.#unacknowledged.delete(sequence);
    for (const to of pending.waiting) {
      this.emit(
        "undelivered",
        Object.assign(new Body(pending.payload), { to, type: pending.type }),
      );
    }
  }

  /** @param {LanternfishError} [error] */
  #close(error) {
    if (this.#isClosed) return;
    this.#isClosed = true;
    clearInterval(this.#ticker);
    this.#relay.close();
    for (const sequence of this.#unacknowledged.keys()) this.#giveUp(sequence);
    this.emit("close", error);
  }
}
