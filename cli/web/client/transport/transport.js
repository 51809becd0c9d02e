// Messages between the members of a room, over the relay and over direct links.

import { LanternfishError } from "../basics.js";
import { Path } from "./path.js";
import { Receiver } from "./receiver.js";
import { MAX_WAIT_MS, Schedule } from "./schedule.js";
import { Sender } from "./sender.js";
import { Staging } from "./staging.js";
import * as wire from "./wire.js";

export { MAX_RELIABLE, MAX_UNRELIABLE } from "./wire.js";
export const PACKET_FORMAT = 2;

/** @import { Bytes } from "../basics.js" */
/** @import { Progress } from "./receiver.js" */

/** @typedef {{player_id: string, client_id: number, epoch: number, away?: boolean}} RosterEntry */
/**
 * @typedef {object} TransportOwner
 * @property {(datagram: Bytes) => void} sendRelay
 * @property {(player: string, datagram: Bytes) => void} sendDirect
 * @property {(from: string, data: Bytes, kind: {reliable: boolean, channel: number}) => void} message
 * @property {(from: string) => void} gap
 */
/**
 * @typedef {object} Pair All that this player knows of one other.
 * @property {string} playerId
 * @property {number} clientId
 * @property {number} tag
 * @property {boolean} isAway
 * @property {boolean} isDirect
 * @property {Path | undefined} path The one in use.
 * @property {Sender} sender
 * @property {Receiver} receiver
 * @property {number} heardAt
 * @property {number} waitedForUntil Until when a large broadcast waits for it.
 */
/**
 * @typedef {object} Stats
 * @property {number | null} roundTrip In milliseconds, once it is measured.
 * @property {number} loss The share of recent packets that were lost, from 0 to 1.
 * @property {number} backlog Bytes of reliable messages that are not acknowledged yet.
 * @property {Progress | null} sending
 * @property {Progress | null} receiving
 * @property {number} silentFor In milliseconds.
 */

/**
 * Tells a member's process from an earlier one, and from an earlier owner of its client id.
 * @param {RosterEntry} member
 */
const tagOf = ({ player_id, epoch }) => (Number.parseInt(player_id.slice(-4), 16) + epoch) & 0xffff;

export class Transport {
  #owner;
  #me = { playerId: "", clientId: 0, tag: 0 };
  /** @type {Map<number, Pair>} By client id. */
  #pairs = new Map();
  #hasRelay = false;
  #staging = new Staging();
  #schedule = new Schedule();
  /** @type {{serial: number, resolve: () => void}[]} */
  #waiting = [];
  #timer = 0;
  #wakeAt = Infinity;
  #isClosed = false;

  /** @param {TransportOwner} owner */
  constructor(owner) {
    this.#owner = owner;
  }

  /**
   * What was kept for a member that is no longer listed is dropped. When either epoch of a pair
   * changes, what was not acknowledged is sent again from its start, and both ends see a gap.
   * @type {(myId: string, roster: RosterEntry[]) => void}
   */
  setRoster(myId, roster) {
    const me = roster.find((member) => member.player_id === myId);
    if (!me) return;
    this.#enqueue();
    const isSameMe = this.#me.clientId === me.client_id && this.#me.tag === tagOf(me);
    this.#me = { playerId: myId, clientId: me.client_id, tag: tagOf(me) };
    const known = [...this.#pairs.values()];
    const restarted = [];
    this.#pairs = new Map();
    for (const member of roster.filter((it) => it !== me)) {
      const old = known.find((pair) => pair.playerId === member.player_id);
      const isSame = isSameMe && old?.clientId === member.client_id && old.tag === tagOf(member);
      const pair = isSame ? old : this.#newPair(member, old);
      if (old && !isSame) restarted.push(pair.playerId);
      pair.sender.mustProbe ||= pair.isAway && !member.away;
      pair.isAway = !!member.away;
      this.#pairs.set(pair.clientId, pair);
    }
    this.#wake(0);
    for (const player of restarted) this.#owner.gap(player);
  }

  /** @type {(member: RosterEntry, predecessor: Pair | undefined) => Pair} */
  #newPair(member, predecessor) {
    const [sender, receiver] = [new Sender(), new Receiver()];
    if (predecessor) {
      [sender.queue, sender.generation] = [predecessor.sender.queue.restarted(), 1];
      receiver.isGapReported = true;
    }
    return {
      playerId: member.player_id,
      clientId: member.client_id,
      tag: tagOf(member),
      isAway: false,
      isDirect: false,
      path: this.#hasRelay ? new Path() : undefined,
      sender,
      receiver,
      heardAt: performance.now(),
      waitedForUntil: 0,
    };
  }

  /** Takes word of a new path to the relay, or of having none. @param {boolean} isUp */
  setRelay(isUp) {
    this.#hasRelay = isUp;
    for (const pair of this.#pairs.values()) if (!pair.isDirect) this.#changePath(pair);
  }

  /** A link to one member is preferred to the relay. @type {(player: string, isUp: boolean) => void} */
  setDirect(player, isUp) {
    const pair = this.#find(player);
    if (!pair || pair.isDirect === isUp) return;
    pair.isDirect = isUp;
    this.#changePath(pair);
  }

  /** Takes the relay's limit for each member, if it is not the default. @param {number} packetsPerSecond */
  setRelayLimit(packetsPerSecond) {
    this.#schedule.millisecondsPerDatagram = 1000 / (0.95 * packetsPerSecond);
  }

  /** @param {Pair} pair */
  #changePath(pair) {
    pair.path = pair.isDirect || this.#hasRelay ? new Path() : undefined;
    pair.sender.resendAll();
    this.#wake(0);
  }

  /** @param {string} player */
  #find(player) {
    for (const pair of this.#pairs.values()) if (pair.playerId === player) return pair;
  }

  /**
   * Queues a message, which must not change afterwards. It leaves when the current task ends.
   * @param {string[] | undefined} to Other members, or everyone.
   * @param {Uint8Array} message
   * @param {{reliable?: boolean, latest?: boolean, channel?: number}} options
   */
  send(to, message, { latest = false, reliable = !latest, channel = 0 } = {}) {
    if (!Number.isInteger(channel) || channel < 0 || channel >= wire.CHANNELS) {
      throw new RangeError("channels are numbered from 0 to 15");
    }
    if (message.length > (reliable ? wire.MAX_RELIABLE : wire.MAX_UNRELIABLE)) {
      throw new RangeError("a message may have 16 KiB, or 16 MiB if it is reliable");
    }
    const pairs = [...this.#pairs.values()].filter((pair) => to?.includes(pair.playerId) ?? true);
    if (to?.some((player) => player !== this.#me.playerId && !this.#find(player))) {
      throw new LanternfishError("UNKNOWN_PLAYER", "no such player in the room's session");
    }
    const most = wire.MAX_BACKLOG - this.#staging.length - message.length - 2 * wire.PIECE_COST;
    if (reliable && pairs.some((pair) => !pair.isAway && pair.sender.queue.cost > most)) {
      const text = "32 MiB of reliable messages are waiting for a recipient to acknowledge them";
      throw new LanternfishError("BACKLOG", text);
    }
    if (!pairs.length) return;
    const ids = pairs.map((pair) => pair.clientId);
    this.#staging.push(ids, message, { reliable, latest, channel });
    if (this.#staging.length > 4 * wire.SMALL) this.#enqueue();
    this.#wake(0);
  }

  /** Moves the current burst into its recipients' queues. */
  #enqueue() {
    for (const [ids, batch] of this.#staging.take(performance.now())) {
      for (const pair of ids.map((id) => this.#pairs.get(id))) {
        if (!pair || !(batch.reliable || pair.path)) continue;
        const isFull = pair.sender.queue.cost + batch.bytes.length > wire.MAX_BACKLOG;
        if (batch.reliable && pair.isAway && isFull) pair.sender.abandon();
        const hasBulk = pair.sender.queue.channels.some((it) => it.bulk.length);
        if (!hasBulk) pair.waitedForUntil = batch.sentAt + MAX_WAIT_MS;
        pair.sender.queue.push(batch);
      }
    }
  }

  /** Sends the current burst, and all else that is due. */
  flush() {
    if (this.#isClosed) return;
    this.#enqueue();
    const [now, pairs] = [performance.now(), [...this.#pairs.values()]];
    const packers = this.#schedule.run(now, pairs);
    clearTimeout(this.#timer);
    this.#wakeAt = Infinity;
    // A peer that is ready for more now waits for another's ack, in a shared broadcast.
    const bulk = pairs.map((pair) => this.#schedule.bulkAt(pair)).filter((at) => at > now);
    this.#wake(Math.min(...pairs.map((pair) => this.#schedule.dueAt(pair)), ...bulk));
    for (const [player, packer] of packers) {
      for (const datagram of packer.write(this.#me.clientId, this.#me.tag)) {
        if (player === undefined) this.#owner.sendRelay(datagram);
        else this.#owner.sendDirect(player, datagram);
      }
    }
    this.#notifyWaiting();
  }

  /**
   * What is due now needs no timer, which a hidden page would run only once a second.
   * @param {number} at
   */
  #wake(at) {
    if (at === Infinity || this.#wakeAt === 0) return;
    const wait = at - performance.now();
    if (wait <= 0) {
      this.#wakeAt = 0;
      queueMicrotask(() => this.#wakeAt === 0 && this.flush());
    } else if (at < this.#wakeAt) {
      clearTimeout(this.#timer);
      [this.#wakeAt, this.#timer] = [at, setTimeout(() => this.flush(), Math.ceil(wait))];
    }
  }

  /**
   * Takes a message of the relay's socket, or of the link to `directFrom`.
   * @type {(datagram: Bytes, directFrom?: string) => void}
   */
  receive(datagram, directFrom) {
    const now = performance.now();
    wire.ignoreMalformed(() => {
      wire.readDatagram(datagram, this.#me.clientId, (sender, tag, rest, body) => {
        const [pair, entry] = [this.#pairs.get(sender), wire.readEntry(rest)];
        if (this.#isClosed || pair?.tag !== tag || entry.tag !== this.#me.tag) return;
        const from = pair.playerId;
        if ((directFrom ?? from) !== from) return;
        pair.heardAt = now;
        if (entry.ack && pair.path) pair.sender.acknowledge(now, entry.ack, pair.path);
        if (entry.urgency) {
          wire.ignoreMalformed(() => {
            pair.receiver.receive(now, entry, rest, body, {
              message: (data, kind) => this.#owner.message(from, data, kind),
              gap: () => this.#owner.gap(from),
            });
          });
        }
        this.#wake(Math.min(this.#schedule.dueAt(pair), this.#schedule.bulkAt(pair)));
      });
    });
    this.#notifyWaiting();
  }

  /** Resolves when all that has been sent reliably has reached every member that is not away. */
  acknowledged() {
    this.#enqueue();
    return /** @type {Promise<void>} */ (
      new Promise((resolve) => {
        this.#waiting.push({ serial: this.#staging.nextSerial, resolve });
        this.#notifyWaiting();
      })
    );
  }

  #notifyWaiting() {
    while (this.#waiting.length) {
      const [{ serial, resolve }] = this.#waiting;
      const present = [...this.#pairs.values()].filter((pair) => !pair.isAway);
      if (!present.every((pair) => pair.sender.queue.hasDelivered(serial))) return;
      this.#waiting.shift();
      resolve();
    }
  }

  /** @type {(player: string) => Stats | undefined} */
  stats(player) {
    const pair = this.#find(player);
    if (!pair) return;
    this.#enqueue();
    return {
      roundTrip: pair.path?.roundTrip ?? null,
      loss: pair.path?.loss ?? 0,
      backlog: pair.sender.queue.backlog,
      sending: pair.sender.queue.progress,
      receiving: pair.receiver.progress,
      silentFor: performance.now() - pair.heardAt,
    };
  }

  close() {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    this.#pairs.clear();
    this.#notifyWaiting();
  }
}
