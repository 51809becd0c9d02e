// The WebRTC data channel to one player. Only the end that initiates ever offers, and an offer
// always starts a new connection, so the two ends cannot disagree about which one is current.

import { decode, encode, FIRST_GAME_TYPE, RoundTrip, Type } from "./packet.js";

/** @import { Bytes } from "./basics.js" */
/** @import { Packet } from "./packet.js" */

// Browsers take 15 s to call a connection failed, and some never do, so the link has its own pings.
const TICK_MS = 500;
const BROKEN_AFTER_TICKS = 3;
const FIRST_RETRY_TICKS = 20;
const LAST_RETRY_TICKS = 240;
const MAX_BACKLOG = 256 * 1024;

/** @typedef {{Offer?: string, Answer?: string, IceCandidate?: string}} Signal */
/**
 * @typedef {object} LinkOwner
 * @property {{sender: number, destination: number}} ids
 * @property {(signal: Signal) => void} signal
 * @property {(packet: Bytes) => void} received
 * @property {() => void} changed
 */

export class Link {
  /** @type {"connecting" | "direct" | "turn" | "broken"} */
  state = "connecting";
  #owner;
  #initiates = false;
  /** @type {RTCConfiguration} */
  #configuration = {};
  /** @type {RTCPeerConnection | undefined} */
  #connection;
  /** @type {RTCDataChannel | undefined} */
  #channel;
  #ticker = setInterval(() => this.#tick(), TICK_MS);
  #ticksUnanswered = 0;
  #retryTicks = FIRST_RETRY_TICKS;

  /** @param {LinkOwner} owner */
  constructor(owner) {
    this.#owner = owner;
  }

  get isOpen() {
    return this.state === "direct" || this.state === "turn";
  }

  /**
   * Takes a plan's part for this pair. A link that is open or on its way is left alone.
   * @param {boolean} initiates
   * @param {RTCConfiguration} configuration
   */
  follow(initiates, configuration) {
    this.#initiates = initiates;
    this.#configuration = configuration;
    if (initiates && (!this.#connection || this.state === "broken")) this.#negotiate();
  }

  /** @param {Signal | null} signal Whatever the other player sent. */
  async handleSignal(signal) {
    try {
      if (signal?.Offer && !this.#initiates) {
        await this.#negotiate(signal.Offer);
      } else if (signal?.Answer) {
        await this.#connection?.setRemoteDescription({ type: "answer", sdp: signal.Answer });
      } else if (signal?.IceCandidate) {
        await this.#connection?.addIceCandidate(JSON.parse(signal.IceCandidate));
      }
    } catch {
      // It is malformed, or meant for a connection that has been replaced.
    }
  }

  /** @param {Bytes} packet */
  send(packet) {
    const channel = this.#channel;
    if (channel?.readyState === "open" && channel.bufferedAmount <= MAX_BACKLOG)
      channel.send(packet);
  }

  close() {
    clearInterval(this.#ticker);
    this.#disconnect();
  }

  /** @param {string} [offer] The one to answer. Without it, this end offers. */
  async #negotiate(offer) {
    if (this.isOpen) this.#become("connecting");
    this.#disconnect();
    this.#ticksUnanswered = 0;
    let connection;
    try {
      connection = this.#connect();
      if (offer) await connection.setRemoteDescription({ type: "offer", sdp: offer });
      await connection.setLocalDescription();
      if (connection !== this.#connection) return;
      this.#owner.signal({ [offer ? "Answer" : "Offer"]: connection.localDescription?.sdp });
    } catch {
      if (connection === this.#connection) this.#become("broken");
    }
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
    channel.onopen = () => this.#sendOwn(Type.PING, RoundTrip.ping());
    channel.onclose = () => this.#become("broken");
    channel.onmessage = ({ data }) => decode(data, (packet, bytes) => this.#receive(packet, bytes));
    return connection;
  }

  #disconnect() {
    if (this.#channel) Object.assign(this.#channel, { onclose: null, onmessage: null });
    this.#connection?.close();
    this.#connection = this.#channel = undefined;
  }

  /** @type {(type: number, payload: Bytes) => void} */
  #sendOwn(type, payload) {
    this.send(encode({ type, ...this.#owner.ids }, payload));
  }

  /** @type {(packet: Packet, bytes: Bytes) => void} */
  #receive({ type, payload }, bytes) {
    if (type >= FIRST_GAME_TYPE) return this.#owner.received(bytes);
    if (type === Type.PING) return this.#sendOwn(Type.PONG, payload.subarray(0, 8));
    if (type !== Type.PONG) return;
    // Only an answer shows that both directions work.
    [this.#ticksUnanswered, this.#retryTicks] = [0, FIRST_RETRY_TICKS];
    if (!this.isOpen) this.#open();
  }

  async #open() {
    const connection = this.#connection;
    const stats = await connection?.getStats().catch(() => undefined);
    if (!stats || connection !== this.#connection) return;
    const reports = [...stats.values()];
    const selected = reports.find((it) => it.selectedCandidatePairId)?.selectedCandidatePairId;
    const pair = stats.get(selected) ?? reports.find((it) => it.selected);
    const ends = [stats.get(pair?.localCandidateId), stats.get(pair?.remoteCandidateId)];
    this.#become(
      ends.some((end) => end?.candidateType === "relay" || end?.relayProtocol) ? "turn" : "direct",
    );
  }

  #tick() {
    this.#sendOwn(Type.PING, RoundTrip.ping());
    const ticks = ++this.#ticksUnanswered;
    if (this.isOpen && ticks > BROKEN_AFTER_TICKS) this.#become("broken");
    if (ticks < this.#retryTicks) return;
    this.#become("broken");
    this.#retryTicks = Math.min(this.#retryTicks * 2, LAST_RETRY_TICKS);
    if (this.#initiates) this.#negotiate();
  }

  /** @param {Link["state"]} state */
  #become(state) {
    if (state === this.state) return;
    this.state = state;
    this.#owner.changed();
  }
}
