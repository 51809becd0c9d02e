// The room's clock, estimated from the answers to heartbeats.

const SAMPLES = 16;

export class Clock {
  /** @type {{offset: number, error: number}[]} The true offset is within `error` of each. */
  #samples = [];
  #offset = 0;
  #last = Number.NEGATIVE_INFINITY;

  get isSet() {
    return this.#samples.length > 0;
  }

  /** In milliseconds. It never runs backwards. */
  now() {
    this.#last = Math.max(this.#last, performance.now() + this.#offset);
    return this.#last;
  }

  /**
   * @param {number} time What the server's clock said between the other two.
   * @param {number} sentAt By `performance.now`.
   * @param {number} answeredAt
   */
  measure(time, sentAt, answeredAt) {
    // Browsers round their clock to as much as a millisecond.
    const sample = {
      offset: time - (sentAt + answeredAt) / 2,
      error: (answeredAt - sentAt) / 2 + 1,
    };
    // Samples that contradict this one are from before the machine slept, or have drifted.
    const agreeing = this.#samples.filter(
      ({ offset, error }) => Math.abs(offset - sample.offset) <= error + sample.error,
    );
    this.#samples = [...agreeing, sample].slice(-SAMPLES);
    this.#offset = this.#samples.reduce((best, it) => (it.error < best.error ? it : best)).offset;
  }
}
