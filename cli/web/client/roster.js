// The other players of a room, by client id, and the links that a plan asks for.

import { Peer } from "./peer.js";

/** @import { PeerOwner } from "./peer.js" */

/**
 * @typedef {object} Plan
 * @property {string} generation
 * @property {string} transport
 * @property {{player_id: string, initiate: boolean}[]} peers
 * @property {RTCIceServer[]} [ice_servers]
 */

export class Roster {
  /** @type {Map<number, Peer>} Those who left stay until their id is reused, in case they return. */
  #peers = new Map();
  #owner;
  #stream = 0;

  /** @param {PeerOwner} owner */
  constructor(owner) {
    this.#owner = owner;
  }

  get all() {
    return [...this.#peers.values()];
  }

  get present() {
    return this.all.filter((peer) => peer.isPresent);
  }

  /** True if every link is open, false if one has fallen back to the relay, and else undefined. */
  get linksWork() {
    const links = this.all.flatMap((peer) => peer.link ?? []);
    if (links.some((link) => link.state === "broken")) return false;
    return links.length > 0 && links.every((link) => link.isOpen) ? true : undefined;
  }

  /** @param {number} clientId */
  at(clientId) {
    return this.#peers.get(clientId);
  }

  /** @param {string} id */
  find(id) {
    return this.all.find((peer) => peer.player.id === id);
  }

  /**
   * Forgets everyone, as a player must when it gets a new client id.
   * @param {number} stream What its reliable messages are marked with from now on.
   */
  reset(stream) {
    for (const peer of this.present) peer.setPresent(false);
    this.#peers.clear();
    this.#stream = stream;
  }

  /**
   * @param {{player_id: string, client_id: number}[]} others
   * @param {Map<string, string>} names By player id.
   */
  update(others, names) {
    const ids = new Map(others.map((it) => [it.client_id, it.player_id]));
    for (const peer of this.present) {
      if (ids.get(peer.clientId) !== peer.player.id) peer.setPresent(false);
    }
    for (const [clientId, id] of ids) {
      const known = this.find(id);
      if (known?.isPresent) continue;
      if (known) this.#peers.delete(known.clientId);
      const facts = { id, clientId, name: names.get(id) ?? "", stream: this.#stream };
      const peer = known?.clientId === clientId ? known : new Peer(facts, this.#owner);
      this.#peers.set(clientId, peer);
      peer.setPresent(true);
    }
  }

  /**
   * @param {Plan} plan
   * @param {RTCConfiguration} [overrides]
   */
  follow(plan, overrides) {
    const configuration = { iceServers: plan.ice_servers, ...overrides };
    for (const peer of this.present) {
      const part = plan.peers.find(({ player_id }) => player_id === peer.player.id);
      if (part && plan.transport === "webrtc") peer.plan(part.initiate, configuration);
      else peer.unlink();
    }
  }
}
