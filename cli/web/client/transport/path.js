// One way to reach one peer: its round trip, its loss, and a window that follows delay.

const PACKET = 1200;
const INITIAL_WINDOW = 16 * PACKET;
const MIN_WINDOW = 6 * PACKET;
const MAX_WINDOW = 2_000_000;
/** The bytes to keep in the bottleneck's queue. */
const QUEUED_TARGET = 3 * PACKET;
/** With less queueing delay than this, in milliseconds, the link has room to spare. */
const IDLE_QUEUE = 4;
/** After this many rounds the window shrinks once, to see the least round trip again. */
const ROUNDS_PER_DRAIN = 40;
/** How long a loss is taken as a sign of more. */
const LOSS_MEMORY = 10_000;

/** Times are in milliseconds and sizes in bytes. */
export class Path {
  /** @type {number | null} */
  roundTrip = null;
  loss = 0;
  window = INITIAL_WINDOW;
  /** No packet at all goes before this. */
  blockedUntil = 0;
  #deviation = 25;
  #lostAt = -Infinity;
  /** The least round trip before the last drain, and since. */
  #base = [Infinity, Infinity];
  #rounds = 0;
  #round = { ends: 0, least: Infinity, lost: 0, isFilled: false };

  /** The longest that a prompt ack is expected to take. A page's timers and frames add to it. */
  get timeout() {
    return (this.roundTrip ?? 100) + Math.max(4 * this.#deviation, 20);
  }

  /** In how many later packets a small message is repeated. @param {number} now */
  copies(now) {
    return now - this.#lostAt > LOSS_MEMORY ? 0 : this.loss > 0.03 ? 2 : 1;
  }

  /** @type {(now: number, inFlight: number) => void} */
  sent(now, inFlight) {
    // So that a peer cannot use up the relay's limit by reporting losses.
    if (this.loss > 0.5) this.blockedUntil = now + 10;
    this.#round.isFilled ||= this.isFilledBy(inFlight);
  }

  /** @type {(inFlight: number) => boolean} */
  isFilledBy(inFlight) {
    return inFlight > this.window / 2;
  }

  acked() {
    this.loss *= 0.99;
  }

  /** @type {(now: number, bytes: number) => void} */
  lost(now, bytes) {
    [this.loss, this.#lostAt] = [this.loss * 0.99 + 0.01, now];
    this.#round.lost += bytes;
  }

  silent() {
    this.window = Math.min(this.window, INITIAL_WINDOW);
  }

  /** @type {(now: number, sample: number) => void} */
  measure(now, sample) {
    const [round, smoothed] = [this.#round, this.roundTrip ?? sample];
    this.#deviation = 0.75 * this.#deviation + 0.25 * Math.abs(sample - smoothed);
    this.roundTrip = 0.875 * smoothed + 0.125 * sample;
    this.#base[1] = Math.min(this.#base[1], sample);
    round.least = Math.min(round.least, sample);
    if (now < round.ends) return;

    const queueing = round.least - Math.min(...this.#base);
    let window = this.window - round.lost;
    if (queueing < IDLE_QUEUE && round.lost < 0.04 * window) window *= 1.25;
    else window += (QUEUED_TARGET - (window * queueing) / Math.max(round.least, 1)) / 2;
    if (++this.#rounds % ROUNDS_PER_DRAIN === 0) {
      this.#base = [this.#base[1], Infinity];
      window -= 2 * QUEUED_TARGET;
    }
    if (round.isFilled) this.window = Math.min(Math.max(window, MIN_WINDOW), MAX_WINDOW);
    const ends = now + Math.max(this.roundTrip, 10);
    this.#round = { ends, least: Infinity, lost: 0, isFilled: false };
  }
}
