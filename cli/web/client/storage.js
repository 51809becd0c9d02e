// What the browser keeps for a game: the player's identity, and a seat across a reload.

/**
 * @typedef {{app_id: string, player_id: string, room_id: string, auth_token: string,
 *   version?: string}} Credentials
 */

/** A random UUID. `crypto.randomUUID` is missing on a page that is served over plain HTTP. */
export function randomId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  const digits = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  return digits.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

/** One stored value. Where a browser refuses storage, as in some frames, it lasts for the page. */
export class Stored {
  /** @type {Map<string, string | undefined>} */
  static #memory = new Map();
  #area;
  #key;

  /**
   * @param {"localStorage" | "sessionStorage"} area
   * @param {string} key
   */
  constructor(area, key) {
    this.#area = area;
    this.#key = `lanternfish ${key}`;
  }

  /** @returns {any} JSON, or undefined. */
  get() {
    try {
      const text = Stored.#memory.get(this.#key) ?? globalThis[this.#area].getItem(this.#key);
      return JSON.parse(text ?? "null") ?? undefined;
    } catch {
      return undefined;
    }
  }

  /** @param {unknown} value JSON, or undefined to remove it. */
  set(value) {
    try {
      if (value === undefined) globalThis[this.#area].removeItem(this.#key);
      else globalThis[this.#area].setItem(this.#key, JSON.stringify(value));
    } catch {
      Stored.#memory.set(this.#key, JSON.stringify(value));
    }
  }
}

/** The secret that makes this browser the same user each time. */
export function ownIdentity() {
  const stored = new Stored("localStorage", "identity");
  const identity = String(stored.get() ?? randomId());
  stored.set(identity);
  return identity;
}

/**
 * Where this tab keeps its credentials for a game while it reloads.
 * @param {string} game
 */
export const savedSeat = (game) => new Stored("sessionStorage", `seat ${game}`);
