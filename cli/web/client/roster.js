// The members of a room, and the path to each: the relay, or a link that a plan asks for.

import { Body } from "./basics.js";
import { Link } from "./link.js";
import { Transport } from "./transport/transport.js";

/** @import { Bytes } from "./basics.js" */
/** @import { Emit } from "./events.js" */
/** @import { Signal } from "./link.js" */
/** @import { Properties } from "./options.js" */
/** @import { Progress } from "./transport/receiver.js" */
/** @import { RosterEntry } from "./transport/transport.js" */

/** @typedef {"direct" | "turn" | "relay" | "none" | "self"} Path */
/**
 * @typedef {object} Player A view that stays up to date.
 * @property {string} id
 * @property {number} number Small, the same for everyone, and its own for as long as it stays.
 * @property {string} name
 * @property {string} user The same whenever this person plays.
 * @property {Properties} properties
 * @property {boolean} isReady
 * @property {boolean} isAway
 * @property {Path} path
 * @property {number | null} roundTrip In milliseconds, once it is measured.
 * @property {number} loss The share of recent packets to it that were lost.
 * @property {number} backlog Bytes of reliable messages that it has yet to acknowledge.
 * @property {Progress | null} sending A large message on its way to it.
 * @property {Progress | null} receiving A large message on its way from it.
 */
/**
 * @typedef {object} Plan
 * @property {{player_id: string, initiate: boolean}[]} peers
 * @property {RTCIceServer[]} [ice_servers]
 */
/**
 * @typedef {object} RosterOwner
 * @property {Emit} emit
 * @property {(packet: Bytes) => void} sendRelay
 * @property {() => number} relayRoundTrip
 * @property {(type: string, data: object) => void} tellServer Dropped during an outage.
 * @property {(id: string) => Partial<Player>} describe What the server has said of a newcomer.
 */
/** @typedef {{player: Player, epoch: number, link?: Link}} Peer */

export class Roster {
  transport;
  me;
  /** Of those who are not away, or else this player. */
  longestSeated;
  #owner;
  /** @type {Map<string, Peer>} The others, by player id, in the order of joining. */
  #peers = new Map();
  /** @type {string[]} The ids of the last to leave. */
  #departed = [];
  #ownEpoch = 0;
  #isRelayUp = false;
  #isListening = false;
  /** @type {boolean | undefined} What the server was last told of the links. */
  #linksWork;

  /** @param {RosterOwner} owner */
  constructor(owner) {
    this.#owner = owner;
    this.transport = new Transport({
      sendRelay: owner.sendRelay,
      sendDirect: (id, packet) => this.#peers.get(id)?.link?.send(packet),
      message: (id, data, how) => this.deliver(id, data, how),
      gap: (id) => {
        const player = this.find(id);
        if (player) owner.emit("gap", player);
      },
    });
    this.me = Object.assign(this.#newPlayer(""), { path: /** @type {Path} */ ("self") });
    this.longestSeated = this.me;
  }

  /** This player first. */
  get players() {
    return [this.me, ...Array.from(this.#peers.values(), (peer) => peer.player)];
  }

  /** @param {string} id */
  find(id) {
    return id === this.me.id ? this.me : this.#peers.get(id)?.player;
  }

  /** @param {string} id */
  hasLeft(id) {
    return !this.#peers.has(id) && this.#departed.includes(id);
  }

  /** Starts taking packets. Until the game can listen, their senders must go on repeating them. */
  listen() {
    this.#isListening = true;
    this.transport.setRelay(this.#isRelayUp);
    for (const [id, { link }] of this.#peers) this.transport.setDirect(id, link?.carries ?? false);
  }

  /** @type {(packet: Bytes, directFrom?: string) => void} */
  receive(packet, directFrom) {
    if (this.#isListening) this.transport.receive(packet, directFrom);
  }

  /** @type {(id: string, data: Bytes, how: {reliable: boolean, channel: number}) => void} */
  deliver(id, data, { reliable, channel }) {
    const from = this.find(id);
    if (from)
      this.#owner.emit("message", Object.assign(new Body(data), { from, reliable, channel }));
  }

  /** @param {boolean} isUp */
  setRelay(isUp) {
    if (isUp === this.#isRelayUp) return;
    this.#isRelayUp = isUp;
    if (this.#isListening) this.transport.setRelay(isUp);
    for (const peer of this.#peers.values()) this.#updatePath(peer);
  }

  /** @param {RosterEntry[]} entries Every member, this one included. */
  update(entries) {
    for (const [id, peer] of this.#peers) {
      if (entries.some((entry) => entry.player_id === id)) continue;
      this.#peers.delete(id);
      this.#departed = [id, ...this.#departed].slice(0, 256);
      this.#unlink(peer);
      this.#owner.emit("leave", Object.assign(peer.player, { path: "none" }));
    }
    this.transport.setRoster(this.me.id, entries);
    const own = entries.find((entry) => entry.player_id === this.me.id);
    // A higher epoch is a new process, or a member that had left: its links are gone.
    const hasRejoined = own?.epoch !== this.#ownEpoch;
    [this.#ownEpoch, this.me.number] = [own?.epoch ?? 0, own?.client_id ?? 0];
    for (const entry of entries) if (entry !== own) this.#updatePeer(entry, hasRejoined);
    this.longestSeated = this.find(entries.find((it) => !it.away)?.player_id ?? "") ?? this.me;
  }

  /**
   * @param {Plan} plan
   * @param {RTCConfiguration} [overrides]
   */
  follow(plan, overrides) {
    for (const [id, peer] of this.#peers) {
      const part = plan.peers.find(({ player_id }) => player_id === id);
      if (!part) this.#unlink(peer);
      else {
        peer.link ??= this.#newLink(peer);
        peer.link.follow(part.initiate, { iceServers: plan.ice_servers, ...overrides });
      }
    }
  }

  /** @param {{from: string, signal: Signal | null}} message */
  handleSignal({ from, signal }) {
    this.#peers.get(from)?.link?.handleSignal(signal);
  }

  close() {
    this.transport.close();
    for (const { link } of this.#peers.values()) link?.close();
    this.#peers.clear();
  }

  /** @type {(entry: RosterEntry, hasRejoined: boolean) => void} */
  #updatePeer({ player_id: id, client_id, epoch, away = false }, hasRejoined) {
    const known = this.#peers.get(id);
    const peer = known ?? { player: this.#newPlayer(id), epoch };
    const { player } = peer;
    if (!known) {
      this.#peers.set(id, peer);
      this.#owner.emit("join", Object.assign(player, this.#owner.describe(id)));
    }
    if (hasRejoined || epoch !== peer.epoch) this.#unlink(peer);
    if (away !== player.isAway) this.#owner.emit(away ? "away" : "back", player);
    [peer.epoch, player.number, player.isAway] = [epoch, client_id, away];
    this.#updatePath(peer);
  }

  /**
   * @param {string} id
   * @returns {Player}
   */
  #newPlayer(id) {
    const stats = () => (this.#peers.has(id) ? this.transport.stats(id) : undefined);
    return {
      ...{ id, number: 0, name: "", user: "", properties: {} },
      ...{ isReady: false, isAway: false, path: "none" },
      get roundTrip() {
        return (this.path === "none" ? null : stats()?.roundTrip) ?? null;
      },
      get loss() {
        return stats()?.loss ?? 0;
      },
      get backlog() {
        return stats()?.backlog ?? 0;
      },
      get sending() {
        return stats()?.sending ?? null;
      },
      get receiving() {
        return stats()?.receiving ?? null;
      },
    };
  }

  /** @param {Peer} peer */
  #newLink(peer) {
    const { id } = peer.player;
    return new Link({
      signal: (signal) => this.#owner.tellServer("Signal", { to: id, signal }),
      relayRoundTrip: () => (this.#isRelayUp ? this.#owner.relayRoundTrip() : Infinity),
      loss: () => peer.player.loss,
      received: (packet) => this.receive(packet, id),
      changed: () => this.#linkChanged(peer),
    });
  }

  /** @param {Peer} peer */
  #unlink(peer) {
    if (!peer.link) return;
    peer.link.close();
    peer.link = undefined;
    this.#linkChanged(peer);
  }

  /** @param {Peer} peer */
  #linkChanged(peer) {
    const { player, link } = peer;
    if (this.#peers.has(player.id)) {
      if (this.#isListening) this.transport.setDirect(player.id, link?.carries ?? false);
      this.#updatePath(peer);
    }
    const links = [...this.#peers.values()].flatMap((it) => it.link ?? []);
    const connected = links.every((it) => it.works);
    const isKnown = connected ? links.length > 0 : links.some((it) => it.works === false);
    if (!isKnown || connected === this.#linksWork) return;
    this.#linksWork = connected;
    this.#owner.tellServer("TransportStatus", { transport: "webrtc", connected });
  }

  /** @param {Peer} peer */
  #updatePath({ player, link }) {
    const relayed = this.#isRelayUp && !player.isAway ? "relay" : "none";
    const path = link?.path ?? relayed;
    if (path === player.path) return;
    player.path = path;
    this.#owner.emit("path", player);
  }
}
