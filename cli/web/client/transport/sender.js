// The packets in flight to one peer: which were lost, and when to send or probe.

import { Content, Queue } from "./queue.js";
import { ACK_DELAY, Urgency } from "./wire.js";

/** @import { Path } from "./path.js" */
/** @import { Piece } from "./queue.js" */
/** @import { Ack } from "./wire.js" */

/** @typedef {{number: number, at: number, bytes: number, urgency: number, pieces: Piece[]}} Sent */

const PING_INTERVAL_MS = 5000;
const MAX_PROBE_INTERVAL_MS = 500;
/** How long an unreliable message may wait for the window, beyond a round trip. */
const UNRELIABLE_WAIT_MS = 100;
/** After this long without one, a reliable message is not part of a steady stream. */
const PAUSE_MS = 120;
/** Small messages may pass the window by this much, so that a transfer does not hold them up. */
const SMALL_ALLOWANCE = 20_000;
/** The headers that the network adds to a body, roughly. */
const PACKET_OVERHEAD = 50;
/** When the window is filling, an ack is asked for at once after this many bytes. */
const BYTES_PER_ACK = 4400;
/** Only the messages of a packet up to this size are repeated in later ones. */
const MAX_COPIED = 350;
const MAX_PACKETS_IN_FLIGHT = 8192;

export class Sender {
  queue = new Queue();
  generation = 0;
  /** Whether a packet must go now, whatever the window says, and be acknowledged at once. */
  mustProbe = false;
  pingAt = 0;
  probeAt = Infinity;
  /** Probes since the last ack. */
  probes = 0;
  #nextNumber = 0;
  /** @type {Sent[]} Oldest first. */
  #sent = [];
  #inFlight = 0;
  #bytesSincePromptAck = 0;
  #lastReliableAt = -Infinity;
  /** @type {Piece[][]} The new reliable pieces of the last two small packets. */
  #recent = [];

  /** Drops all reliable messages. The peer sees a gap. */
  abandon() {
    this.generation++;
    [this.queue, this.#sent, this.#inFlight, this.#recent] = [new Queue(), [], 0, []];
  }

  /** Takes all that is in flight as lost through no fault of the path, and sends it again. */
  resendAll() {
    this.queue.resend(this.#sent.flatMap((packet) => packet.pieces));
    [this.#sent, this.#inFlight, this.probes, this.probeAt] = [[], 0, 0, Infinity];
    this.mustProbe = true;
  }

  /** @type {(now: number, ack: Ack, path: Path) => void} */
  acknowledge(now, { delay, runs }, path) {
    const end = runs[0][1];
    const after = this.#sent.findIndex((packet) => packet.number >= end);
    if (end > this.#nextNumber || after === 0) return;
    // What a peer missed while it was silent, or before it was first heard, says nothing about the
    // path as it is now.
    const wasSilent = this.probes > 2 || path.roundTrip === null;
    const lost = [];
    for (const packet of this.#sent.splice(0, after < 0 ? Infinity : after)) {
      this.#inFlight -= packet.bytes;
      if (runs.some((run) => run[0] <= packet.number && packet.number < run[1])) {
        for (const piece of packet.pieces) this.queue.acknowledge(piece);
        if (packet.number + 1 === end) path.measure(now, Math.max(0, now - packet.at - delay));
        path.acked();
      } else {
        lost.push(...packet.pieces);
        if (!wasSilent) path.lost(now, packet.bytes);
      }
    }
    if (lost.length) this.queue.resend(lost);
    const awaited = this.#sent.findLast((it) => it.urgency !== Urgency.LAZY) ?? this.#sent.at(-1);
    this.probeAt = awaited ? awaited.at + ACK_DELAY[awaited.urgency] + path.timeout : Infinity;
    this.probes = 0;
  }

  /** @type {(now: number, path: Path) => void} */
  checkProbe(now, path) {
    if (now < this.probeAt) return;
    [this.probeAt, this.mustProbe] = [Infinity, true];
    if (this.#sent.length > MAX_PACKETS_IN_FLIGHT) this.resendAll();
    else if (++this.probes > 2) path.silent();
    else this.queue.resend(this.#sent.findLast((it) => it.pieces.length)?.pieces ?? []);
  }

  /** The next small batch, if the window lets it go. @param {Path} path */
  nextSmall(path) {
    const maySend = this.mustProbe || this.#inFlight < path.window + SMALL_ALLOWANCE;
    return maySend ? this.queue.small.at(0)?.batch : undefined;
  }

  /** @param {Path} path */
  allowsBulk(path) {
    return this.#inFlight < path.window;
  }

  /** While the path loses packets, the last few messages are repeated. @type {(now: number, path: Path) => Content} */
  takeSmall(now, path) {
    const { queue } = this;
    const fresh = new Content(queue.small[0].batch);
    queue.take(queue.small, fresh, now - UNRELIABLE_WAIT_MS - path.timeout);
    if (!fresh.pieces.length) return fresh;
    const copies = this.#recent.slice(Math.max(0, this.#recent.length - path.copies(now))).flat();
    const reliable = fresh.pieces.filter((piece) => piece.batch.reliable);
    const length = reliable.reduce((sum, piece) => sum + piece.end - piece.start, 0);
    this.#recent = [...this.#recent.slice(-1), length <= MAX_COPIED ? reliable : []];
    const owed = copies.filter((it) => it.batch.audience === fresh.audience && !queue.isAcked(it));
    if (!owed.length) return fresh;
    const both = new Content(fresh);
    const fits = [...owed, ...fresh.pieces].every((it) => both.add(it) === it.end - it.start);
    return fits ? both : fresh;
  }

  /**
   * Numbers a packet, and says how soon it should be acknowledged.
   * @type {(now: number, path: Path, content: Content, bodyLength: number) => Sent}
   */
  record(now, path, content, bodyLength) {
    const pieces = content.pieces.filter((piece) => piece.batch.reliable);
    const bytes = bodyLength + PACKET_OVERHEAD;
    this.#inFlight += bytes;
    this.#bytesSincePromptAck += bytes;
    path.sent(now, this.#inFlight);
    const isRecent = now - this.#lastReliableAt < PAUSE_MS;
    const urgency = pieces.length || (isRecent && this.queue.cost) ? Urgency.SOON : Urgency.LAZY;
    const isDue = path.isFilledBy(this.#inFlight) && this.#bytesSincePromptAck >= BYTES_PER_ACK;
    const wantsPromptAck = this.mustProbe || isDue || (pieces.length > 0 && !isRecent);
    if (wantsPromptAck) [this.mustProbe, this.#bytesSincePromptAck] = [false, 0];
    if (pieces.length) this.#lastReliableAt = now;
    const number = this.#nextNumber++;
    const packet = {
      number,
      at: now,
      bytes,
      urgency: wantsPromptAck ? Urgency.NOW : urgency,
      pieces,
    };
    if (packet.urgency !== Urgency.LAZY || this.probeAt === Infinity) {
      const backedOff = Math.min(path.timeout * 2 ** this.probes, MAX_PROBE_INTERVAL_MS);
      this.probeAt = now + ACK_DELAY[packet.urgency] + Math.max(backedOff, path.timeout);
    }
    this.pingAt = now + PING_INTERVAL_MS;
    this.#sent.push(packet);
    return packet;
  }
}
