// The order in which packets leave: small messages, then large ones, then acks and pings.
//
// Each round builds at most one packet for each peer. Peers that wait for the same bytes are served
// in the same round, so that the packer finds their bodies equal.

import { concat } from "../packet.js";
import { Packer, SECTION_OVERHEAD } from "./packer.js";
import { Content } from "./queue.js";
import { CHANNELS, HEADER_LENGTH, MAX_DATAGRAM, Urgency, writeEntry } from "./wire.js";

/** @import { Part } from "./packer.js" */
/** @import { Path } from "./path.js" */
/** @import { Pair } from "./transport.js" */

/** @typedef {Pair & {path: Path}} Reachable */

/** The relay allows a burst of a second's worth. Half is used, as the network bunches packets up. */
const BURST_MS = 500;
/** Large messages leave a part of that to small ones. */
const BULK_BURST_MS = 400;
/** An ack or a ping that is due within this time rides in a datagram that is leaving anyway. */
const RIDE_AHEAD_MS = 100;
/** Each packet of a large broadcast that a peer takes lets it hold the others up for this long. */
const WAIT_PER_PACKET_MS = 16;
export const MAX_WAIT_MS = 1000;

export class Schedule {
  /** How long each datagram counts against the relay's limit. */
  millisecondsPerDatagram = 1 / 0.95;
  /** When all that was sent to the relay would have been sent at the steady rate. */
  #paidAt = 0;
  #nextChannel = 0;
  #now = 0;
  /** @type {Map<string | undefined, Packer>} By direct peer; `undefined` is the relay. */
  #packers = new Map();

  /** When there is next something to do for a peer. @param {Pair} pair */
  dueAt({ path, isDirect, sender, receiver }) {
    if (!path) return Infinity;
    const isReady = sender.mustProbe || sender.nextSmall(path);
    const at = isReady ? 0 : Math.min(sender.probeAt, sender.pingAt, receiver.ackAt);
    return Math.max(at, path.blockedUntil, isDirect ? 0 : this.#paidAt - BURST_MS);
  }

  /** When the relay's limit next allows a part of a large message to a peer. @param {Pair} pair */
  bulkAt({ path, isDirect, sender }) {
    const isReady = path && sender.allowsBulk(path);
    if (!isReady || !sender.queue.channels.some((it) => it.bulk.length)) return Infinity;
    return Math.max(path.blockedUntil, isDirect ? 0 : this.#paidAt - BULK_BURST_MS);
  }

  /** Builds all that is due. @type {(now: number, all: Pair[]) => Map<string | undefined, Packer>} */
  run(now, all) {
    const pairs = /** @type {Reachable[]} */ (all.filter((pair) => pair.path));
    [this.#now, this.#packers] = [now, new Map()];
    for (const { sender, path } of pairs) sender.checkProbe(now, path);
    while (this.#sendSmall(pairs));
    if (pairs.some((pair) => this.bulkAt(pair) <= now)) {
      for (let channel = this.#nextChannel, idle = 0; idle < CHANNELS; idle++) {
        const hasSent = this.#sendBulk(pairs, channel);
        channel = (channel + 1) % CHANNELS;
        if (hasSent) [this.#nextChannel, idle] = [channel, -1];
      }
    }
    this.#sendRest(pairs.filter((pair) => this.#isAllowed(pair)));
    return this.#packers;
  }

  /** @param {Reachable} pair */
  #isAllowed({ isDirect, path }) {
    return Math.max(path.blockedUntil, isDirect ? 0 : this.#paidAt - BURST_MS) <= this.#now;
  }

  /** @param {Reachable[]} pairs */
  #sendSmall(pairs) {
    const next = pairs.map((it) => (this.#isAllowed(it) ? it.sender.nextSmall(it.path) : null));
    const oldest = Math.min(...next.map((batch) => batch?.serial ?? Infinity));
    const served = pairs.filter((_, at) => next[at]?.serial === oldest || next[at]?.size === 1);
    this.#round(served.map((pair) => [pair, pair.sender.takeSmall(this.#now, pair.path)]));
    return served.length > 0;
  }

  /** @type {(pairs: Reachable[], channel: number) => boolean} */
  #sendBulk(pairs, channel) {
    const bulk = (/** @type {Pair} */ pair) => pair.sender.queue.channels[channel]?.bulk ?? [];
    const place = (/** @type {Pair} */ it) => `${bulk(it)[0].batch.serial} ${bulk(it)[0].start}`;
    const waiting = pairs.filter((pair) => bulk(pair).length);
    const ready = waiting.filter((pair) => this.bulkAt(pair) <= this.#now);
    // A broadcast waits for the peers that keep up, so that it leaves once.
    const heldUp = waiting
      .filter((it) => !ready.includes(it) && !it.isDirect && it.sender.probes < 2)
      .filter((pair) => this.#now < pair.waitedForUntil)
      .map(place);
    const served = ready.filter((pair) => pair.isDirect || !heldUp.includes(place(pair)));
    this.#round(
      served.map((pair) => {
        const until = Math.max(pair.waitedForUntil, this.#now) + WAIT_PER_PACKET_MS;
        pair.waitedForUntil = Math.min(until, this.#now + MAX_WAIT_MS);
        const content = new Content(bulk(pair)[0].batch);
        pair.sender.queue.take(bulk(pair), content, 0);
        return [pair, content];
      }),
    );
    return served.length > 0;
  }

  /** @param {Reachable[]} pairs */
  #sendRest(pairs) {
    const now = this.#now;
    const isLeaving =
      this.#packers.has(undefined) || pairs.some((it) => !it.isDirect && this.dueAt(it) <= now);
    /** @type {[Reachable, Content | undefined][]} */
    const packets = [];
    for (const pair of pairs) {
      const horizon = isLeaving && !pair.isDirect ? now + RIDE_AHEAD_MS : now;
      const pings = pair.sender.mustProbe || pair.sender.pingAt <= horizon;
      const content = pings ? new Content({ audience: "", size: 1 }) : undefined;
      if (pings || pair.receiver.ackAt <= horizon) packets.push([pair, content]);
    }
    this.#round(packets, true);
  }

  /**
   * @param {[Reachable, Content | undefined][]} packets With no content, only an ack is sent.
   * @param {boolean} mayBeEmpty
   */
  #round(packets, mayBeEmpty = false) {
    const wanted = packets.filter(([, content]) => mayBeEmpty || content?.pieces.length);
    const direct = wanted.filter(([pair]) => pair.isDirect).map((packet) => [packet]);
    for (const group of [wanted.filter(([pair]) => !pair.isDirect), ...direct]) {
      if (!group.length) continue;
      const route = group[0][0].isDirect ? group[0][0].playerId : undefined;
      const packer = this.#packers.get(route) ?? new Packer();
      const before = packer.datagrams.length;
      this.#packers.set(route, packer);
      packer.add(group.map(([pair, content]) => this.#build(pair, content)));
      const takes = (packer.datagrams.length - before) * this.millisecondsPerDatagram;
      if (route === undefined) this.#paidAt = Math.max(this.#paidAt, this.#now) + takes;
    }
  }

  /** @type {(pair: Reachable, content: Content | undefined) => Part} */
  #build({ clientId, tag, path, sender, receiver }, content) {
    const { offsets = [], fields = [] } = content?.write() ?? {};
    const body = concat(fields);
    const sent = content && sender.record(this.#now, path, content, body.length);
    const { number = 0, urgency = Urgency.NONE } = sent ?? {};
    const head = { tag, generation: sender.generation, number, urgency };
    const room = MAX_DATAGRAM - HEADER_LENGTH - SECTION_OVERHEAD - 2 - body.length;
    let entry = writeEntry({ ...head, ack: receiver.ack(this.#now) });
    if (entry.length + offsets.length > Math.min(room, 255)) entry = writeEntry(head);
    else if (receiver.ackAt < Infinity) receiver.ackSent();
    return { recipient: clientId, entry: entry.concat(offsets), body };
  }
}
