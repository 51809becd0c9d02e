// Tells a checkpoint that another host saved from one of this player's own.

const REMEMBERED = 1024;

/**
 * FNV-1a, of the JSON as this browser writes it.
 * @param {string} json
 */
function hash(json) {
  let value = 0x811c9dc5;
  for (let at = 0; at < json.length; at++)
    value = Math.imul(value ^ json.charCodeAt(at), 0x1000193);
  return value;
}

/**
 * A host that resumes is sent the server's checkpoint. If that is its own, the game has gone on
 * since, and must not be set back to it.
 */
export class Checkpoints {
  /** @type {unknown} The last that this player saved or inherited. */
  latest;
  /** @type {number[]} The hashes of those that it has had since another player was the host. */
  #own = [];

  /**
   * @param {unknown} state
   * @param {string} json
   */
  saved(state, json) {
    this.latest = state;
    if (this.#own.push(hash(json)) > REMEMBERED) this.#own.splice(1, 1);
  }

  /**
   * Takes the server's checkpoint, and says whether it is news.
   * @param {unknown} state
   */
  inherit(state) {
    const json = JSON.stringify(state);
    if (this.#own.includes(hash(json))) return false;
    this.forget();
    this.saved(state, json);
    return true;
  }

  /** Call when another player is the host. */
  forget() {
    this.#own = [];
  }
}
