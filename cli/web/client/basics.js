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
   * @param {keyof Events} name
   */
  hasListeners(name) {
    return Boolean(this.#listeners.get(name)?.size);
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
  checkSize(bytes.length, limit);
  return bytes;
}

/** @type {(bytes: number, limit: number) => void} */
function checkSize(bytes, limit) {
  if (bytes <= limit) return;
  throw new LanternfishError("MESSAGE_TOO_LARGE", `${bytes} bytes is over the limit of ${limit}`);
}

/** The server reads JSON up to 100 deep, of which a message's own fields take a few. */
const MAX_DEPTH = 96;

/**
 * JSON that the server can read. Half of a surrogate pair, as from a string cut in the middle of an
 * emoji, becomes U+FFFD.
 * @param {unknown} value
 * @param {number} limit In bytes.
 */
export function toJson(value, limit = Number.POSITIVE_INFINITY) {
  // JSON.stringify escapes only the surrogates that lack their other half.
  const json = JSON.stringify(value ?? null).replace(/\\(\\|ud[89a-f]..)/g, (escaped, what) =>
    what === "\\" ? escaped : "\ufffd",
  );
  if (json.length * 3 > limit) checkSize(encoder.encode(json).length, limit);
  let [depth, isInString] = [0, false];
  for (let at = 0; at < json.length; at++) {
    const character = json[at];
    if (character === "\\") at++;
    else if (character === '"') isInString = !isInString;
    else if (isInString) continue;
    else if (character === "]" || character === "}") depth--;
    else if ((character === "[" || character === "{") && ++depth > MAX_DEPTH) {
      throw new LanternfishError("INVALID_INPUT", `JSON may be nested at most ${MAX_DEPTH} deep`);
    }
  }
  return json;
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
