// Measures an open link with pings, and says whether it is a better path than the relay.

const IDLE_PING_MS = 500;
const BUSY_PING_MS = 100;
/** While an answer is late. Several pings must be lost before messages take the relay. */
const REPEAT_MS = 40;
/** With no answer for this long beyond a round trip, messages take the relay until one comes. */
const OVERDUE_MS = 200;
/** With none for this long, the game is told too. A peer's slow frame is shorter. */
const BROKEN_MS = 1500;
/** A page that was blocked runs its timers before it reads the answer, so time alone shows nothing. */
const BROKEN_PINGS = 4;
const MEMORY_MS = 3000;
/**
 * To be chosen and to stay so: by how many milliseconds a link may be worse, since it costs the
 * server nothing, and by what its loss is multiplied, since that is a noisy figure.
 */
const MARGINS = [
  [5, 1.5],
  [15, 1],
];
/**
 * How long a link in use may measure worse. A delay on a player's own line slows both paths, but
 * the two figures do not show it at the same moment.
 */
const WORSE_FOR_MS = 2000;
const LOSS_WEIGHT = 1 / 32;
/** A run of lost pings counts as at most this many. */
const MAX_LOSS_RUN = 3;
/** A longer run is an outage, which says nothing about the link once it is over. */
const OUTAGE_RUN = 8;
const MAX_UNANSWERED = 64;

/** @typedef {{roundTrip: number, loss: number}} Quality The loss is of round trips. */

/** What a path costs a game: 10% lost counts as 10 ms, and 50% as 250. @param {Quality} quality */
const cost = ({ roundTrip, loss }) => roundTrip + 1000 * loss * loss;

/** The samples of the last few seconds. */
export class RoundTrips {
  /** @type {{at: number, sample: number}[]} */
  #samples = [];

  /** @type {(now: number, sample: number) => void} */
  add(now, sample) {
    // A longer one measures a page that was blocked.
    if (sample >= BROKEN_MS) return;
    this.#samples = [
      ...this.#samples.filter(({ at }) => now - at < MEMORY_MS),
      { at: now, sample },
    ];
  }

  /** It leaves out the time that either game took to poll. With no sample it is infinite. */
  get least() {
    return Math.min(...this.#samples.map((it) => it.sample));
  }

  get latest() {
    return this.#samples.at(-1)?.sample ?? 0;
  }
}

export class Monitor {
  /** Whether the link has carried a packet from this end since the last ping. */
  isBusy = false;
  /** Whether the link is the pair's path, as the game is told. */
  isChosen = false;
  isBroken = false;
  #isOverdue = false;
  /** @type {number[]} When each ping was sent, since the newest that was answered. */
  #unanswered = [];
  #pingedAt = -Infinity;
  #roundTrips = new RoundTrips();
  #loss = 0;
  /** When the link last measured better than the relay. */
  #betterAt = 0;

  /** Whether messages take the link now. */
  get carries() {
    return this.isChosen && !this.#isOverdue;
  }

  /** When to call {@link check}. */
  get dueAt() {
    return Math.min(this.#pingAt, this.carries ? this.#expectedAt + OVERDUE_MS : Infinity);
  }

  /** When the oldest ping without an answer should have had one. */
  get #expectedAt() {
    return (this.#unanswered[0] ?? Infinity) + this.#roundTrips.latest;
  }

  get #pingAt() {
    const repeatAt = this.isChosen ? Math.max(this.#expectedAt, this.#pingedAt) : Infinity;
    const usual = this.#pingedAt + (this.isBusy ? BUSY_PING_MS : IDLE_PING_MS);
    return Math.min(repeatAt + REPEAT_MS, usual);
  }

  /** Returns whether to send a ping, which carries `now`. @param {number} now */
  check(now) {
    this.#isOverdue = this.#expectedAt + OVERDUE_MS <= now;
    this.isBroken =
      this.#unanswered.length >= BROKEN_PINGS && now - this.#unanswered[0] >= BROKEN_MS;
    this.isChosen &&= !this.isBroken;
    if (now < this.#pingAt) return false;
    this.#unanswered = [...this.#unanswered, now].slice(-MAX_UNANSWERED);
    [this.#pingedAt, this.isBusy] = [now, false];
    return true;
  }

  /**
   * Takes an answer. Returns whether a ping waited for it.
   * @type {(now: number, sentAt: number, relay: Quality) => boolean}
   */
  answered(now, sentAt, relay) {
    const lost = this.#unanswered.findIndex((at) => Math.abs(at - sentAt) < 1);
    if (lost < 0) return false;
    this.#unanswered.splice(0, lost + 1);
    const counted = lost > OUTAGE_RUN ? 0 : Math.min(lost, MAX_LOSS_RUN);
    this.#loss = (1 - (1 - this.#loss) * (1 - LOSS_WEIGHT) ** counted) * (1 - LOSS_WEIGHT);
    this.#roundTrips.add(now, now - sentAt);
    const [margin, caution] = MARGINS[Number(this.isChosen)];
    const own = { roundTrip: this.#roundTrips.least, loss: this.#loss * caution };
    if (cost(own) <= cost(relay) + margin) [this.isChosen, this.#betterAt] = [true, now];
    this.isChosen &&= now - this.#betterAt < WORSE_FOR_MS;
    this.#isOverdue = this.isBroken = false;
    return true;
  }
}
