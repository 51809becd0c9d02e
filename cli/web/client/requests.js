// What a member sends to the server, in order and across outages.

import { LanternfishError, toJson } from "./basics.js";

/** @import { Signaling } from "./signaling.js" */

/** The server remembers the outcomes of this many requests. */
const MAX_OPEN = 64;
const MAX_OPEN_LENGTH = 1024 * 1024;
const MAX_WAITING = 1024;

/**
 * @typedef {object} Outgoing
 * @property {string} text A request's JSON or, without `settle`, a whole message.
 * @property {(error?: LanternfishError) => void} [settle]
 * @property {Promise<void>} [answer]
 * @property {boolean} [isHeld] Whether it waits for something else, and all behind it too.
 * @property {boolean} [isCheckpoint]
 * @property {() => void} [beforeSending]
 */
/**
 * @typedef {object} RequestOptions
 * @property {Promise<unknown>} [after] What must happen before it is sent.
 * @property {() => void} [beforeSending] Called each time that it goes out.
 */

export class Requests {
  #signaling;
  /** @type {Outgoing[]} */
  #waiting = [];
  /** @type {Map<number, Outgoing>} Those that are sent and unanswered, by id. */
  #open = new Map();
  #nextId = 1;

  /** @param {Pick<Signaling, "isAccepted" | "limits" | "send">} signaling */
  constructor(signaling) {
    this.#signaling = signaling;
  }

  get isIdle() {
    return this.#waiting.length + this.#open.size === 0;
  }

  /**
   * Sends a message that gets no answer, now or after the outage.
   * @param {string} type
   * @param {unknown} data
   */
  send(type, data) {
    this.#push({ text: toJson({ type, data }, this.#signaling.limits.max_message_bytes) });
  }

  /**
   * Asks for something, which the server carries out once however often it is sent.
   * @param {unknown} request
   * @param {RequestOptions} options
   */
  ask(request, { after, beforeSending } = {}) {
    const envelope = this.#wrap(2 ** 32, "").length;
    const text = toJson(request, this.#signaling.limits.max_message_bytes - envelope);
    /** @type {Outgoing} */
    const outgoing = { text, beforeSending, isHeld: after !== undefined };
    after?.then(() => {
      outgoing.isHeld = false;
      this.#flush();
    });
    return this.#await(outgoing);
  }

  /**
   * Saves a checkpoint. It replaces one that is last in the queue, and shares its answer.
   * @param {string} json
   */
  save(json) {
    const [text, last] = [`{"SaveCheckpoint":${json}}`, this.#waiting.at(-1)];
    if (!last?.isCheckpoint || !last.answer) return this.#await({ text, isCheckpoint: true });
    last.text = text;
    return last.answer;
  }

  /** @param {{id: number, error_code?: string, reason?: string}} response */
  answered({ id, error_code, reason = "" }) {
    this.#open.get(id)?.settle?.(error_code ? new LanternfishError(error_code, reason) : undefined);
    this.#open.delete(id);
    this.#flush();
  }

  /** Sends again, on a new socket, all that is unanswered. */
  resume() {
    for (const [id, outgoing] of this.#open) this.#write(id, outgoing);
    this.#flush();
  }

  /** @param {LanternfishError} error Why no answer will come. */
  close(error) {
    for (const { settle } of [...this.#open.values(), ...this.#waiting.splice(0)]) settle?.(error);
    this.#open.clear();
  }

  /** @param {Outgoing} outgoing */
  #await(outgoing) {
    outgoing.answer = new Promise((resolve, reject) => {
      outgoing.settle = (error) => (error ? reject(error) : resolve());
    });
    this.#push(outgoing);
    return outgoing.answer;
  }

  /** @param {Outgoing} outgoing */
  #push(outgoing) {
    if (this.#waiting.length >= MAX_WAITING) {
      throw new LanternfishError("BACKLOG", `${MAX_WAITING} requests are waiting for the server`);
    }
    this.#waiting.push(outgoing);
    this.#flush();
  }

  #flush() {
    while (this.#signaling.isAccepted && this.#waiting.length > 0) {
      const [next] = this.#waiting;
      if (next.isHeld || (next.settle && this.#isFull)) return;
      this.#waiting.shift();
      if (!next.settle) this.#signaling.send(next.text);
      else {
        this.#open.set(this.#nextId, next);
        this.#write(this.#nextId++, next);
      }
    }
  }

  get #isFull() {
    const [oldest = this.#nextId] = this.#open.keys();
    const length = [...this.#open.values()].reduce((sum, { text }) => sum + text.length, 0);
    return this.#nextId - oldest >= MAX_OPEN || length >= MAX_OPEN_LENGTH;
  }

  /** @type {(id: number, outgoing: Outgoing) => void} */
  #write(id, { text, beforeSending }) {
    beforeSending?.();
    this.#signaling.send(this.#wrap(id, text));
  }

  /** @type {(id: number, text: string) => string} */
  #wrap(id, text) {
    return `{"type":"Request","data":{"id":${id},"request":${text}}}`;
  }
}
