// Errors, events and message bodies.

/** A refusal or a failure. `code` is for programs and `message` for people. */
export class LanternfishError extends Error {
  /**
   * @param {string} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.name = "LanternfishError";
    this.code = code;
  }
}

/** @template Events What each event's listeners are given, by the event's name. */
export class Emitter {
  /** @type {Map<keyof Events, Set<(value: any) => void>>} */
  #listeners = new Map();

  /**
   * Listens for an event, until the returned function is called.
   * @template {keyof Events} Name
   * @param {Name} name
   * @param {(value: Events[Name]) => void} listener
   * @returns {() => void}
   */
  on(name, listener) {
    const listeners = this.#listeners.get(name) ?? new Set();
    this.#listeners.set(name, listeners.add(listener));
    return () => void listeners.delete(listener);
  }

  /**
   * @protected
   * @template {keyof Events} Name
   * @param {Name} name
   * @param {Events[Name]} value
   */
  emit(name, value) {
    for (const listener of [...(this.#listeners.get(name) ?? [])]) {
      try {
        listener(value);
      } catch (error) {
        // A game's bug must not cost it the messages behind this one.
        reportError(error);
      }
    }
  }
}

/** @typedef {string | ArrayBuffer | ArrayBufferView} Data A string is sent as UTF-8. */
/** @typedef {Uint8Array<ArrayBuffer>} Bytes */

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/**
 * A copy of `data`, so that the caller may reuse its buffer.
 * @param {Data} data
 * @param {number} limit
 * @returns {Bytes}
 */
export function toBytes(data, limit = Number.POSITIVE_INFINITY) {
  let bytes;
  if (typeof data === "string") bytes = encoder.encode(data);
  else if (data instanceof ArrayBuffer) bytes = new Uint8Array(data.slice(0));
  else if (ArrayBuffer.isView(data))
    bytes = new Uint8Array(data.buffer, data.byteOffset, data.byteLength).slice();
  else throw new TypeError("a message is a string or bytes; pass objects through JSON.stringify");
  if (bytes.length <= limit) return bytes;
  throw new LanternfishError(
    "MESSAGE_TOO_LARGE",
    `${bytes.length} bytes is over the limit of ${limit}`,
  );
}

/** @param {Uint8Array} bytes */
export function toText(bytes) {
  return decoder.decode(bytes);
}

/** What was received. */
export class Body {
  /** @param {Bytes} data */
  constructor(data) {
    this.data = data;
  }

  /** The data, read as UTF-8. */
  get text() {
    return toText(this.data);
  }
}
