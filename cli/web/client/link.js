// The WebRTC data channel to one player. Only the end that initiates ever offers, and an offer
// always starts a new connection, so the two ends cannot disagree about which one is current.

import { Monitor } from "./monitor.js";
import { concat, decode, encode, FIRST_GAME_TYPE, Reader, Type, u32, u64 } from "./packet.js";

/** @import { Bytes } from "./basics.js" */
/** @import { Packet } from "./packet.js" */

/** How long a link may go unanswered before it is given up and offered again. The wait doubles. */
const FIRST_RETRY_MS = 10_000;
const LAST_RETRY_MS = 120_000;
/** A peer may make three offers at once, and then one in this time. */
const OFFER_INTERVAL_MS = 5000;
const MAX_CANDIDATES = 16;
const MAX_BACKLOG = 256 * 1024;
const CANDIDATE_LINES = /^a=candidate:.*\r?\n?/gm;

/** @typedef {{Offer?: string, Answer?: string, IceCandidate?: string}} Signal */
/**
 * @typedef {object} LinkOwner
 * @property {(signal: Signal) => void} signal
 * @property {(packet: Bytes) => void} received
 * @property {() => void} changed Its `path`, `carries` or `works` has.
 * @property {() => number} relayRoundTrip This player's own to the relay; infinite with no path.
 * @property {() => number} loss The share of packets to the peer lost on the path in use.
 */

export class Link {
  /** @type {"direct" | "turn" | undefined} Set while it measures better than the relay. */
  path;
  /** Whether messages take it now. */
  carries = false;
  /** @type {boolean | undefined} Whether it answers, once that is known. */
  works;
  #owner;
  #initiates = false;
  /** @type {RTCConfiguration} */
  #configuration = {};
  /** @type {RTCPeerConnection | undefined} */
  #connection;
  /** @type {RTCDataChannel | undefined} */
  #channel;
  /** @type {Monitor | undefined} Set while the channel is open. */
  #monitor;
  /** @type {Link["path"]} */
  #kind;
  #pongs = 0;
  #candidates = 0;
  #relayLoss = 0;
  /** When it was last negotiated, or answered a ping. */
  #progressAt = -Infinity;
  #retryMs = FIRST_RETRY_MS;
  /** When the peer's offers so far would all have come at the steady rate. */
  #offersPaidAt = 0;
  #timer = 0;
  #dueAt = Infinity;

  /** @param {LinkOwner} owner */
  constructor(owner) {
    this.#owner = owner;
  }

  /**
   * Takes a plan's part for this pair. A link that is open or on its way is left alone.
   * @param {boolean} initiates
   * @param {RTCConfiguration} configuration
   */
  follow(initiates, configuration) {
    [this.#initiates, this.#configuration] = [initiates, configuration];
    // A plan follows each return to the room, when a link that failed may work.
    this.#retryMs = FIRST_RETRY_MS;
    this.#update();
  }

  /** @param {Signal | null} signal Whatever the other player sent. */
  async handleSignal(signal) {
    const now = performance.now();
    try {
      if (signal?.Offer) {
        if (this.#initiates || this.#offersPaidAt > now + 2 * OFFER_INTERVAL_MS) return;
        this.#offersPaidAt = Math.max(this.#offersPaidAt, now) + OFFER_INTERVAL_MS;
        this.#retryMs = FIRST_RETRY_MS;
        await this.#negotiate(signal.Offer);
      } else if (signal?.Answer) {
        await this.#setRemote("answer", signal.Answer);
      } else if (signal?.IceCandidate && this.#candidates++ < MAX_CANDIDATES) {
        await this.#connection?.addIceCandidate(JSON.parse(signal.IceCandidate));
      }
    } catch {
      // It is malformed, or meant for a connection that has been replaced.
    }
  }

  /** @param {Bytes} packet */
  send(packet) {
    this.#write(packet);
    if (!this.#monitor) return;
    this.#monitor.isBusy = true;
    // A hidden page's timers run late. The transport is sending, and must not be told of a change.
    if (this.#monitor.dueAt < Math.max(this.#dueAt, performance.now())) {
      queueMicrotask(() => this.#monitor && this.#update());
    }
  }

  close() {
    clearTimeout(this.#timer);
    this.#disconnect();
  }

  /** @param {string} [offer] The one to answer. Without it, this end offers. */
  async #negotiate(offer) {
    this.#disconnect();
    this.#progressAt = performance.now();
    let connection;
    try {
      connection = this.#connect();
      this.#update();
      if (offer) await this.#setRemote("offer", offer);
      await connection.setLocalDescription();
      if (connection !== this.#connection) return;
      this.#owner.signal({ [offer ? "Answer" : "Offer"]: connection.localDescription?.sdp });
    } catch {
      if (connection === this.#connection) this.#fail();
    }
  }

  /** @type {(type: RTCSdpType, sdp: string) => Promise<void> | undefined} */
  #setRemote(type, sdp) {
    if (sdp.match(/^m=\w*/gm)?.join() !== "m=application") throw new TypeError("not a channel");
    sdp = sdp.replace(CANDIDATE_LINES, (line) => (this.#candidates++ < MAX_CANDIDATES ? line : ""));
    return this.#connection?.setRemoteDescription({ type, sdp });
  }

  #connect() {
    const connection = new RTCPeerConnection(this.#configuration);
    // Order and repeats are ours, so that they hold across a change of path.
    const options = { negotiated: true, id: 0, ordered: false, maxRetransmits: 0 };
    const channel = connection.createDataChannel("neon", options);
    [this.#connection, this.#channel] = [connection, channel];
    connection.onicecandidate = ({ candidate }) => {
      if (candidate?.candidate) this.#owner.signal({ IceCandidate: JSON.stringify(candidate) });
    };
    channel.binaryType = "arraybuffer";
    channel.onopen = () => {
      this.#monitor = new Monitor();
      this.#update();
    };
    channel.onclose = () => this.#fail();
    channel.onmessage = ({ data }) => decode(data, (packet, bytes) => this.#receive(packet, bytes));
    return connection;
  }

  #disconnect() {
    if (this.#channel)
      Object.assign(this.#channel, { onopen: null, onclose: null, onmessage: null });
    this.#connection?.close();
    this.#connection = this.#channel = this.#monitor = this.#kind = undefined;
    this.#pongs = this.#candidates = 0;
  }

  #fail() {
    this.#disconnect();
    this.#update();
  }

  /** @param {Bytes} packet */
  #write(packet) {
    const channel = this.#channel;
    if (channel?.readyState === "open" && channel.bufferedAmount <= MAX_BACKLOG)
      channel.send(packet);
  }

  /** @type {(type: number, ...fields: ArrayLike<number>[]) => void} */
  #sendOwn(type, ...fields) {
    this.#write(encode({ type, sender: 0, destination: 0 }, concat(fields)));
  }

  /** @type {(packet: Packet, bytes: Bytes) => void} */
  #receive({ type, payload }, bytes) {
    if (type >= FIRST_GAME_TYPE) return this.#owner.received(bytes);
    const [reader, ownLeg] = [new Reader(payload), this.#owner.relayRoundTrip()];
    if (type === Type.PING) {
      this.#sendOwn(Type.PONG, reader.bytes(8), ownLeg < Infinity ? u32(ownLeg * 1000) : []);
    } else if (type === Type.PONG) {
      const [now, sentAt] = [performance.now(), Number(reader.u64()) / 1000];
      // The way through the relay is measured with no packet of its own, as the sum of its two legs.
      const roundTrip = ownLeg + (payload.length < 12 ? Infinity : reader.uint(4) / 1000);
      if (!this.carries) this.#relayLoss = 1 - (1 - this.#owner.loss()) ** 2;
      if (!this.#monitor?.answered(now, sentAt, { roundTrip, loss: this.#relayLoss })) return;
      [this.#progressAt, this.#retryMs] = [now, FIRST_RETRY_MS];
      // ICE may yet find a better route, so it is looked at again, less and less often.
      if (Number.isInteger(Math.log2(++this.#pongs))) this.#readKind();
    }
    this.#update();
  }

  async #readKind() {
    const connection = this.#connection;
    const stats = await connection?.getStats().catch(() => undefined);
    if (!stats || connection !== this.#connection) return;
    const reports = [...stats.values()];
    const selected = reports.find((it) => it.selectedCandidatePairId)?.selectedCandidatePairId;
    const pair = stats.get(selected) ?? reports.find((it) => it.selected);
    const ends = [stats.get(pair?.localCandidateId), stats.get(pair?.remoteCandidateId)];
    const isRelayed = ends.some((end) => end?.candidateType === "relay" || end?.relayProtocol);
    this.#kind = isRelayed ? "turn" : "direct";
    this.#update();
  }

  /** Does what is due, and tells the owner what has changed. */
  #update() {
    const now = performance.now();
    if (this.#monitor?.check(now)) this.#sendOwn(Type.PING, u64(BigInt(Math.round(now * 1000))));
    // Browsers take 15 s to call a connection failed, and some never do.
    if (now >= this.#progressAt + this.#retryMs && (this.#monitor?.isBroken ?? true)) {
      if (this.#progressAt > -Infinity) this.#retryMs = Math.min(this.#retryMs * 2, LAST_RETRY_MS);
      this.#disconnect();
      if (this.#initiates) return void this.#negotiate();
    }
    const monitor = this.#monitor;
    const retryAt =
      this.#initiates || this.#connection ? this.#progressAt + this.#retryMs : Infinity;
    clearTimeout(this.#timer);
    this.#dueAt = monitor?.dueAt ?? retryAt;
    if (this.#dueAt < Infinity) {
      this.#timer = setTimeout(() => this.#update(), Math.ceil(this.#dueAt - now));
    }

    const path = monitor?.isChosen ? this.#kind : undefined;
    const carries = Boolean(path && monitor?.carries);
    const hasFailed =
      monitor?.isBroken || this.#retryMs > FIRST_RETRY_MS || this.works !== undefined;
    const works = this.#kind && !monitor?.isBroken ? true : hasFailed ? false : undefined;
    if (path === this.path && carries === this.carries && works === this.works) return;
    Object.assign(this, { path, carries, works });
    this.#owner.changed();
  }
}
