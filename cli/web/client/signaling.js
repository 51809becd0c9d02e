// The room's socket: the handshake, a first request, and what each refusal and close means.

import { LanternfishError, toJson } from "./basics.js";
import { Socket } from "./socket.js";
import { PACKET_FORMAT } from "./transport/transport.js";

/** @import { Options } from "./options.js" */

/** @typedef {{type: string, data?: any}} Envelope */
/**
 * @typedef {object} SignalingOwner
 * @property {() => Envelope} request What to ask for on each new socket, after the handshake.
 * @property {(message: Envelope) => void} received The answer, and every message after it.
 * @property {() => void} [lost] The socket broke after the answer. It is dialled again.
 * @property {(error: LanternfishError) => void} failed
 */

const ANSWERS = ["RoomJoined", "Reconnected", "RoomList"];
/** Refusals of a resume that another try may get past. */
const TEMPORARY = [
  "ACTIVITY_TIMEOUT",
  "AUTHENTICATION_TIMEOUT",
  "CONNECTION_IDLE_TIMEOUT",
  "RATE_LIMIT_EXCEEDED",
  "SERVICE_UNAVAILABLE",
  "TOO_MANY_CONNECTIONS",
];
const PAUSE_AFTER_REFUSAL_MS = 1000;
/** Errors that end a seat. Their text may be the host's own. */
const REMOVALS = ["KICKED", "BANNED", "ROOM_CLOSED"];
/** @type {Record<string, [string, string]>} By reason, the closes that leave nothing to resume. */
const FINAL_CLOSES = {
  server_shutdown: ["SERVER_DRAINING", "the server has shut down"],
  room_inactive: ["ROOM_NOT_FOUND", "the room was idle for too long"],
  kicked: ["KICKED", "the host removed this player"],
  replaced: ["REPLACED", "this player is now playing in another tab or on another device"],
};

export class Signaling {
  /** Whether the request was granted on the socket that is open. */
  isAccepted = false;
  limits = { max_message_bytes: 0, max_checkpoint_bytes: 0, packets_per_second: 1000 };
  #options;
  #owner;
  #socket;
  #wasEverAccepted = false;
  /** Counts sockets, so that a token fetched for one is not sent on the next. */
  #dials = 0;

  /**
   * @param {Options} options
   * @param {SignalingOwner} owner
   */
  constructor(options, owner) {
    this.#options = options;
    this.#owner = owner;
    this.#socket = new Socket(options.server, "v3/ws?crossplay", {
      timeoutTicks: 6,
      opened: () => this.#authenticate(),
      received: (message) => typeof message === "string" && this.#receive(JSON.parse(message)),
      lost: (close) => this.#lose(close?.reason ?? ""),
      failed: owner.failed,
    });
  }

  /**
   * Sends a message, or drops it during an outage.
   * @param {Envelope | string} message It, or its JSON.
   */
  send(message) {
    if (this.isAccepted) this.#socket.send(typeof message === "string" ? message : toJson(message));
  }

  /** Takes a new socket, on which the request is made again. */
  redial() {
    if (this.isAccepted) this.#socket.redial({ atLeastMs: 100 });
  }

  close() {
    this.isAccepted = false;
    this.#dials++;
    this.#socket.close();
  }

  async #authenticate() {
    const { appId = "default", direct, topologies = ["mesh", "host"] } = this.#options;
    // A seat has a token of its own.
    const resuming = this.#owner.request().type === "Resume";
    const connectToken = resuming ? undefined : this.#options.connectToken;
    const dial = ++this.#dials;
    const hasWebRtc =
      direct !== false && topologies.length > 0 && "RTCPeerConnection" in globalThis;
    const topology = topologies.includes("mesh") ? "mesh" : "host";
    let token;
    try {
      token = await connectToken?.();
      if (connectToken && typeof token !== "string") throw new TypeError("it must be a string");
    } catch (error) {
      if (dial !== this.#dials) return;
      return this.#refused("CONNECT_TOKEN_REQUIRED", `no connect token: ${error}`, true);
    }
    if (dial !== this.#dials) return;
    const data = {
      app_id: appId,
      connect_token: token,
      resuming,
      platform: "web",
      protocol_version: 3,
      packet_format: PACKET_FORMAT,
      supported_transports: hasWebRtc ? ["webrtc"] : [],
      supported_topologies: hasWebRtc ? topologies : [],
      links: hasWebRtc ? { topology, public_rooms: direct === true } : undefined,
      requested_capabilities: ["crossplay", "room_operation_ids"],
    };
    this.#socket.send(toJson({ type: "Authenticate", data }));
  }

  /** @param {Envelope} message */
  #receive(message) {
    const { type, data } = message;
    const code = data?.error_code;
    if (code && !this.isAccepted) {
      const reason = data.reason ?? data.error ?? data.message;
      return this.#refused(code, reason, TEMPORARY.includes(code));
    }
    if (type === "Error" && REMOVALS.includes(code)) return this.#fail(code, data.message);
    if (type === "ProtocolInfo") return this.#ask(data.member_limits);
    if (ANSWERS.includes(type)) {
      this.isAccepted = this.#wasEverAccepted = true;
      this.#socket.accepted();
    }
    if (this.isAccepted) this.#owner.received(message);
  }

  /** @param {Signaling["limits"] | undefined} limits Only a member is told them. */
  #ask(limits) {
    if (!limits) return this.#fail("UNSUPPORTED", "the server is too old, or has cross-play off");
    this.limits = limits;
    try {
      this.#socket.send(toJson(this.#owner.request(), limits.max_message_bytes));
    } catch (error) {
      const { code = "INVALID_OPTION", message } = /** @type {LanternfishError} */ (error);
      this.#fail(code, message);
    }
  }

  /** @type {(code: string, reason: string, isTemporary: boolean) => void} */
  #refused(code, reason, isTemporary) {
    if (!this.#wasEverAccepted || !isTemporary) this.#fail(code, reason);
    else this.#socket.redial({ atLeastMs: PAUSE_AFTER_REFUSAL_MS });
  }

  /** @param {string} reason */
  #lose(reason) {
    const wasAccepted = this.isAccepted;
    this.isAccepted = false;
    this.#dials++;
    if (Object.hasOwn(FINAL_CLOSES, reason)) this.#fail(...FINAL_CLOSES[reason]);
    else if (wasAccepted) this.#owner.lost?.();
  }

  /** @type {(code: string, reason: string) => void} */
  #fail(code, reason) {
    this.close();
    this.#owner.failed(new LanternfishError(code, reason));
  }
}
