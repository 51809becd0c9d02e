// A WebSocket to the server that notices a dead network, and dials again.

import { LanternfishError } from "./basics.js";

// Silence is counted in ticks, not read off a clock, so that a page that was frozen or throttled
// does not blame the network.
const TICK_MS = 1000;
const PROBE_AFTER_TICKS = 2;
const LONGEST_DIAL_MS = 10_000;
const SHORTEST_DIAL_MS = 1200;
/** How long a socket that has never been accepted is dialled again, if it opened at all. */
const ENTRY_WINDOW_MS = 15_000;
/** As long as a server keeps a seat by default. */
const RECONNECT_WINDOW_MS = 300_000;
/** The server takes this close code for a broken connection, and any other for leaving. */
const CLOSE_TO_RESUME = 4100;

/**
 * @typedef {object} SocketOwner
 * @property {number} timeoutTicks The seconds of silence after which the socket counts as dead.
 * @property {() => void} opened Greets the server. Call `accepted` once it has agreed.
 * @property {(message: string | ArrayBuffer) => void} received
 * @property {() => void} [probe] Sends something that the server answers.
 * @property {(close?: CloseEvent) => void} lost Unless the owner closes the socket now, it redials.
 * @property {(error: LanternfishError) => void} failed The socket has given up.
 */

/**
 * The HTTP address of one of a server's routes.
 * @param {string | URL} server Its base, with any path prefix, or the address of one of its sockets.
 * @param {string} route It may have a query.
 */
export function routeUrl(server, route) {
  const text = String(server).trim();
  const lacksScheme = !/^([a-z]+:\/\/|[./]|$)/i.test(text);
  const url = new URL(lacksScheme ? `//${text}` : text, globalThis.location?.href);
  const prefix = url.pathname.replace(/\/+$/, "").replace(/\/(v[23]\/ws|neon)$/, "");
  const query = route.includes("?") ? url.search.replace("?", "&") : url.search;
  return `${url.protocol.replace("ws", "http")}//${url.host}${prefix}/${route}${query}`;
}

export class Socket {
  #server;
  #url;
  #owner;
  /** @type {WebSocket | undefined} */
  #socket;
  /** The timeout of a dial, or the pause before one. */
  #timer = 0;
  #ticker;
  #silentTicks = 0;
  #dialledAt = 0;
  /** How long the last good dial took. */
  #dialTime = 0;
  /** @type {number | undefined} */
  #lostAt;
  /** How long an outage may last. */
  #window = 0;
  #isClosed = false;

  /**
   * @param {string | URL} server
   * @param {string} route
   * @param {SocketOwner} owner
   */
  constructor(server, route, owner) {
    this.#server = server;
    this.#url = routeUrl(server, route).replace("http", "ws");
    this.#owner = owner;
    this.#dial(LONGEST_DIAL_MS);
    this.#ticker = setInterval(() => this.#tick(), TICK_MS);
  }

  /** Bytes that the network has not taken yet. */
  get backlog() {
    return this.#socket?.bufferedAmount ?? 0;
  }

  /** @param {string | Uint8Array<ArrayBuffer>} message Dropped if the socket is down. */
  send(message) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(message);
  }

  /** Notes that the server has let us in, so that an outage from now on is waited out. */
  accepted() {
    [this.#window, this.#lostAt] = [RECONNECT_WINDOW_MS, undefined];
  }

  /**
   * Gives up on this connection, and dials another after a pause.
   * @param {{close?: CloseEvent, atLeastMs?: number}} cause
   */
  redial({ close, atLeastMs = 0 } = {}) {
    if (this.#isClosed) return;
    this.#disconnect(CLOSE_TO_RESUME);
    this.#owner.lost(close);
    if (this.#isClosed) return;
    if (this.#lostAt !== undefined || atLeastMs > 0 || this.#window === 0) this.#retry(atLeastMs);
    else {
      this.#lostAt = performance.now();
      this.#dial(this.#dialTimeout);
    }
  }

  close() {
    this.#isClosed = true;
    clearInterval(this.#ticker);
    this.#disconnect(1000);
  }

  get #outage() {
    return this.#lostAt === undefined ? 0 : performance.now() - this.#lostAt;
  }

  /** TCP backs off for seconds, so a fresh dial finds a network that has returned sooner. */
  get #dialTimeout() {
    const timeout = Math.max(SHORTEST_DIAL_MS, this.#dialTime * 3, this.#outage / 10);
    return Math.min(timeout, LONGEST_DIAL_MS);
  }

  #retry(atLeastMs = 0) {
    this.#lostAt ??= performance.now();
    if (this.#window === 0 || this.#outage > this.#window) return void this.#giveUp();
    const pause = Math.min(100 + this.#outage / 20, 5000) * (0.5 + Math.random() / 2);
    this.#timer = setTimeout(() => this.#dialIfUp(), atLeastMs + pause);
  }

  /**
   * Browsers delay each new WebSocket by seconds once many have failed, but not a fetch. A proxy
   * or the page's policy may block every fetch, so the socket is also dialled ever more rarely.
   */
  async #dialIfUp() {
    const answer = await this.#fetch("health", this.#dialTimeout);
    if (this.#isClosed) return;
    const isDue = performance.now() - this.#dialledAt > Math.max(2000, this.#outage / 2);
    if (answer === 200) this.#dial(LONGEST_DIAL_MS);
    else if (answer === "timeout" || isDue) this.#dial(this.#dialTimeout);
    else this.#retry();
  }

  /**
   * The status that the server answers with.
   * @param {string} route
   * @param {number} timeout
   */
  async #fetch(route, timeout) {
    const signal = AbortSignal.timeout(Math.round(timeout));
    try {
      return (await fetch(routeUrl(this.#server, route), { signal, cache: "no-store" })).status;
    } catch {
      return signal.aborted ? "timeout" : "failed";
    }
  }

  /** A browser does not say why a WebSocket failed, so this asks over HTTP. */
  async #giveUp() {
    const answer = await this.#fetch("readyz", this.#dialTimeout);
    if (this.#isClosed) return;
    this.close();
    const { host } = new URL(this.#url);
    const [code, message] =
      answer === 503
        ? ["SERVICE_UNAVAILABLE", `${host} is not taking players now; try again shortly`]
        : answer === 200
          ? ["UNREACHABLE", `${host} is up, but refuses this page's origin or its WebSocket`]
          : ["UNREACHABLE", `cannot reach ${host}; check the connection and the server's address`];
    this.#owner.failed(new LanternfishError(code, message));
  }

  /** @param {number} timeout */
  #dial(timeout) {
    const socket = new WebSocket(this.#url);
    [this.#socket, this.#dialledAt] = [socket, performance.now()];
    this.#timer = setTimeout(() => this.redial(), timeout);
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      clearTimeout(this.#timer);
      [this.#dialTime, this.#silentTicks] = [performance.now() - this.#dialledAt, 0];
      this.#window ||= ENTRY_WINDOW_MS;
      this.#owner.opened();
    };
    socket.onmessage = ({ data }) => {
      this.#silentTicks = 0;
      this.#owner.received(data);
    };
    socket.onclose = (close) => this.redial({ close });
  }

  /** @param {number} code */
  #disconnect(code) {
    clearTimeout(this.#timer);
    if (!this.#socket) return;
    Object.assign(this.#socket, { onopen: null, onmessage: null, onclose: null }).close(code);
    this.#socket = undefined;
  }

  #tick() {
    if (this.#socket?.readyState !== WebSocket.OPEN) return;
    if (++this.#silentTicks > this.#owner.timeoutTicks) this.redial();
    else if (this.#silentTicks >= PROBE_AFTER_TICKS) this.#owner.probe?.();
  }
}
