// The connection to the rooms server: authenticating, entering, and resuming after a break.

import { LanternfishError } from "./basics.js";
import { Line, socketUrl } from "./line.js";

/**
 * @typedef {object} Options
 * @property {string | URL} server Such as `https://example.com/play/`.
 * @property {string} [appId] Needed if the server lists its apps. Only players of one app meet.
 * @property {() => string | Promise<string>} [connectToken] Fetches a fresh token for each dial.
 * @property {("mesh" | "host")[]} [topologies] The WebRTC shapes to accept; with none, all is relayed.
 * @property {RTCConfiguration} [rtc] Overrides for each link, such as `iceTransportPolicy`.
 */
/** @typedef {{app_id: string, player_id: string, room_id: string, auth_token: string}} Credentials */
/** @typedef {{join: object} | {credentials: Credentials}} Way */
/** @typedef {{type: string, data?: any}} Envelope */
/**
 * @typedef {object} SignalingOwner
 * @property {(message: Envelope) => void} received
 * @property {() => void} lost
 * @property {(error: LanternfishError) => void} failed
 */

const MAX_WAITING = 1024;
const PASSING_REFUSALS = ["RATE_LIMIT_EXCEEDED", "PLAYER_ALREADY_CONNECTED", "INTERNAL_ERROR"];
/** @type {Record<string, [string, string]>} Close reasons after which there is nothing to resume. */
const FINAL_CLOSES = {
  server_shutdown: ["SERVER_DRAINING", "the server has shut down"],
  room_inactive: ["ROOM_NOT_FOUND", "the room was idle for too long"],
  kicked: ["KICKED", "the host removed this player"],
  replaced: ["REPLACED", "another connection took this seat"],
};

export class Signaling {
  isSeated = false;
  #options;
  #appId;
  #way;
  #owner;
  #line;
  #hasEntered = false;
  /** Counts sockets, so that a token fetched for one is not sent on the next. */
  #dials = 0;
  /** @type {{type: string, text: string}[]} */
  #waiting = [];

  /**
   * @param {Options} options
   * @param {Way} way
   * @param {SignalingOwner} owner
   */
  constructor(options, way, owner) {
    this.#options = options;
    this.#appId = options.appId ?? ("join" in way ? "default" : way.credentials.app_id);
    this.#way = way;
    this.#owner = owner;
    this.#line = new Line(
      socketUrl(options.server, "v3/ws"),
      {
        opened: () => this.#authenticate(),
        received: (message) => typeof message === "string" && this.#receive(JSON.parse(message)),
        // A ping behind `Reconnect` would tell the server that its new token had arrived.
        probe: () => this.isSeated && this.#write("Ping"),
        lost: (reason) => this.#lose(reason),
        failed: owner.failed,
      },
      false,
    );
  }

  get credentials() {
    return "credentials" in this.#way ? this.#way.credentials : undefined;
  }

  /**
   * Sends a message, now or once the seat is regained.
   * @param {string} type
   * @param {unknown} [data]
   */
  send(type, data) {
    const text = JSON.stringify({ type, data });
    if (this.isSeated) return this.#line.send(text);
    if (type === "SetRoomState") this.#waiting = this.#waiting.filter((it) => it.type !== type);
    if (this.#waiting.length >= MAX_WAITING) {
      throw new LanternfishError("BACKLOG", "too much is waiting for the server");
    }
    this.#waiting.push({ type, text });
  }

  close() {
    if (this.isSeated) this.#write("LeaveRoom");
    this.isSeated = false;
    this.#line.close();
  }

  /** @type {(type: string, data?: unknown) => void} */
  #write(type, data) {
    this.#line.send(JSON.stringify({ type, data }));
  }

  async #authenticate() {
    const { connectToken, topologies = ["mesh", "host"] } = this.#options;
    const dial = ++this.#dials;
    const hasWebRtc = topologies.length > 0 && "RTCPeerConnection" in globalThis;
    let token;
    try {
      token = await connectToken?.();
    } catch (error) {
      if (dial === this.#dials)
        this.#refused("CONNECT_TOKEN_REQUIRED", `no connect token: ${error}`, true);
      return;
    }
    if (dial !== this.#dials) return;
    this.#write("Authenticate", {
      app_id: this.#appId,
      connect_token: token,
      platform: "web",
      protocol_version: 3,
      supported_transports: hasWebRtc ? ["webrtc"] : [],
      supported_topologies: hasWebRtc ? topologies : [],
      requested_capabilities: ["crossplay", "room_operation_ids"],
    });
  }

  /** @param {Envelope} message */
  #receive(message) {
    const { type, data } = message;
    const isRefusal = data?.error_code && !this.isSeated;
    if (isRefusal)
      return this.#refused(
        data.error_code,
        data.reason ?? data.error ?? data.message,
        type === "Error",
      );
    if (type === "ProtocolInfo") return this.#enter(data.capabilities);
    if (type === "RoomJoined" || type === "Reconnected") {
      const { player_id, room_id, reconnection_token: auth_token } = data;
      this.#way = { credentials: { app_id: this.#appId, player_id, room_id, auth_token } };
      this.isSeated = this.#hasEntered = true;
      this.#line.settle();
      for (const { text } of this.#waiting.splice(0)) this.#line.send(text);
    }
    if (this.isSeated && type !== "Pong") this.#owner.received(message);
  }

  /** @param {string[]} capabilities */
  #enter(capabilities) {
    if (!capabilities.includes("crossplay"))
      this.#fail("UNSUPPORTED", "the server does not offer cross-play");
    else if ("join" in this.#way) this.#write("JoinRoom", this.#way.join);
    else this.#write("Reconnect", this.#way.credentials);
  }

  /** @type {(code: string, reason: string, mayPass: boolean) => void} */
  #refused(code, reason, mayPass) {
    if (this.#hasEntered && (mayPass || PASSING_REFUSALS.includes(code))) this.#line.redial();
    else this.#fail(code, reason);
  }

  #lose(reason = "") {
    const wasSeated = this.isSeated;
    this.isSeated = false;
    this.#dials++;
    if (Object.hasOwn(FINAL_CLOSES, reason)) this.#fail(...FINAL_CLOSES[reason]);
    else if (wasSeated && !this.credentials?.auth_token) {
      this.#fail("RECONNECTION_FAILED", "the connection broke, and the server keeps no seats");
    } else if (wasSeated) this.#owner.lost();
  }

  /** @type {(code: string, reason: string) => void} */
  #fail(code, reason) {
    this.#line.close();
    this.#owner.failed(new LanternfishError(code, reason));
  }
}
