// The host's lease: the time for which the server is certain not to have named another host.

const LEASE_MS = 2400;
const MAX_UNANSWERED = 32;

/**
 * A moment by both clocks: `performance.now` may stand still while the machine sleeps, and
 * `Date.now` may be set back.
 * @typedef {{steady: number, wall: number}} Moment
 */

/** @param {Moment} moment */
const since = ({ steady, wall }) => Math.max(performance.now() - steady, Date.now() - wall);

export class Lease {
  /** @type {Map<number, Moment>} When each unanswered heartbeat and ping was sent, by id. */
  #sent = new Map();
  #nextId = 1;
  /** The first id whose answer counts. */
  #validFrom = 1;
  /** @type {Moment | undefined} */
  #start;

  /** The milliseconds that are left, or 0. */
  get remaining() {
    return this.#start ? Math.max(0, LEASE_MS - since(this.#start)) : 0;
  }

  /** The id for a heartbeat or a ping that is sent now. */
  nextId() {
    this.#sent.delete(this.#nextId - MAX_UNANSWERED);
    this.#sent.set(this.#nextId, { steady: performance.now(), wall: Date.now() });
    return this.#nextId++;
  }

  /**
   * Takes the answer to a heartbeat. It follows any news of another host, so it starts a lease.
   * @param {number} id
   * @returns {number | undefined} When the heartbeat was sent, by `performance.now`.
   */
  heartbeatAnswered(id) {
    const sent = this.#sent.get(id);
    if (sent && id >= this.#validFrom) [this.#start, this.#validFrom] = [sent, id];
    return sent?.steady;
  }

  /**
   * Takes the answer to a ping of the relay, which brings no news and so only extends a lease.
   * @param {number} id
   */
  pingAnswered(id) {
    if (this.remaining > 0) this.heartbeatAnswered(id);
  }

  /** Ends the lease, until a heartbeat that is sent from now on is answered. */
  giveUp() {
    [this.#start, this.#validFrom] = [undefined, this.#nextId];
  }
}
