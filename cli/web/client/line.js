// A WebSocket to the server that notices a dead network, and dials again.

import { LanternfishError } from "./basics.js";

// Silence is counted in ticks, not read off a clock, so that a page that was frozen or throttled
// does not blame the network.
const TICK_MS = 1000;
const PROBE_AFTER_TICKS = 2;
const DEAD_AFTER_TICKS = 6;
const LONGEST_DIAL_MS = 10_000;
const SHORTEST_DIAL_MS = 1200;
/** As long as a server keeps a seat by default. */
export const RECONNECT_WINDOW_MS = 300_000;

/**
 * @typedef {object} LineOwner
 * @property {() => void} opened Greets the server. Call `settle` once it has agreed.
 * @property {(message: string | ArrayBuffer) => void} received
 * @property {() => void} probe Sends something that the server answers.
 * @property {(reason?: string) => void} lost The socket is gone. Unless closed now, the line redials.
 * @property {(error: LanternfishError) => void} failed The line has given up.
 */

/**
 * The address of one of a server's WebSockets.
 * @param {string | URL} server Its base, with any path prefix, or the address of another socket.
 * @param {string} route
 */
export function socketUrl(server, route) {
  const text = String(server).trim();
  const page = globalThis.location;
  const lacksScheme = !/^([a-z]+:\/\/|[./]|$)/i.test(text);
  const url = new URL(lacksScheme ? `//${text}` : text, page?.href);
  const prefix = url.pathname.replace(/\/+$/, "").replace(/\/(v[23]\/ws|neon)$/, "");
  return `${url.protocol.replace("http", "ws")}//${url.host}${prefix}/${route}${url.search}`;
}

export class Line {
  #url;
  #owner;
  /** @type {WebSocket | undefined} */
  #socket;
  /** The end of a dial's patience, or of the pause before one. */
  #timer = 0;
  #ticker = setInterval(() => this.#tick(), TICK_MS);
  #silentTicks = 0;
  /** How long the last good dial took. */
  #dialTime = 0;
  /** @type {number | undefined} */
  #lostAt;
  #insists;
  #isClosed = false;

  /**
   * @param {string} url
   * @param {LineOwner} owner
   * @param {boolean} insists Whether to dial again even if the first try fails.
   */
  constructor(url, owner, insists) {
    this.#url = url;
    this.#owner = owner;
    this.#insists = insists;
    try {
      this.#dial(LONGEST_DIAL_MS);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** Bytes that the network has not taken yet. */
  get backlog() {
    return this.#socket?.bufferedAmount ?? 0;
  }

  /** @param {string | Uint8Array<ArrayBuffer>} message Dropped if the line is down. */
  send(message) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(message);
  }

  /** Notes that the server has let us in. */
  settle() {
    this.#insists = true;
    this.#lostAt = undefined;
  }

  /**
   * Gives up on this socket, and dials another after a pause.
   * @param {string} [reason] What the server closed it with, if it did.
   */
  redial(reason) {
    if (this.#isClosed) return;
    this.#hangUp();
    this.#owner.lost(reason);
    if (this.#isClosed) return;
    this.#lostAt ??= performance.now();
    const outage = performance.now() - this.#lostAt;
    if (!this.#insists || outage > RECONNECT_WINDOW_MS) {
      this.close();
      const causes =
        "the server is down, its certificate is not trusted, or this page's origin is not allowed";
      return this.#owner.failed(
        new LanternfishError("UNREACHABLE", `cannot reach ${this.#url}: ${causes}`),
      );
    }
    // TCP backs off for seconds, so a fresh dial finds a network that has returned sooner.
    const patience = Math.max(SHORTEST_DIAL_MS, this.#dialTime * 3, outage / 10);
    const pause = Math.min(100 + outage / 20, 5000) * (0.5 + Math.random() / 2);
    this.#timer = setTimeout(() => this.#dial(Math.min(patience, LONGEST_DIAL_MS)), pause);
  }

  close() {
    this.#isClosed = true;
    clearInterval(this.#ticker);
    this.#hangUp();
  }

  /** @param {number} patience */
  #dial(patience) {
    const [socket, began] = [new WebSocket(this.#url), performance.now()];
    this.#socket = socket;
    this.#timer = setTimeout(() => this.redial(), patience);
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      clearTimeout(this.#timer);
      [this.#dialTime, this.#silentTicks] = [performance.now() - began, 0];
      this.#owner.opened();
    };
    socket.onmessage = ({ data }) => {
      this.#silentTicks = 0;
      this.#owner.received(data);
    };
    socket.onclose = ({ reason }) => this.redial(reason);
  }

  #hangUp() {
    clearTimeout(this.#timer);
    if (!this.#socket) return;
    Object.assign(this.#socket, { onopen: null, onmessage: null, onclose: null }).close();
    this.#socket = undefined;
  }

  #tick() {
    if (this.#socket?.readyState !== WebSocket.OPEN) return;
    if (++this.#silentTicks > DEAD_AFTER_TICKS) this.redial();
    else if (this.#silentTicks >= PROBE_AFTER_TICKS) this.#owner.probe();
  }
}
