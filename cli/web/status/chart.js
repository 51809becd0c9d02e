// A line chart of how fast some counters rise.

import { element } from "../dom.js";

const POINTS = 120;
const COLOURS = ["#5fd4f4", "#ffd979", "#ff8fc8", "#6cf0c2", "#b79bff", "#ff9b6f"];

export const compact = new Intl.NumberFormat("en", {
  notation: "compact",
  maximumSignificantDigits: 3,
}).format;

export class Chart {
  #canvas = document.createElement("canvas");
  #legend = element("figcaption");
  /** @type {Map<string, number[]>} */
  #rates = new Map();
  /** @type {{totals: Map<string, number>, at: number} | undefined} */
  #last;

  /** @param {HTMLElement} figure */
  constructor(figure) {
    figure.append(this.#canvas, this.#legend);
  }

  /** @param {Map<string, number>} totals Each counter's value now. */
  add(totals) {
    const [last, at] = [this.#last, performance.now()];
    this.#last = { totals, at };
    if (!last) return;
    for (const [name, total] of totals) {
      // A counter falls only when the server has restarted.
      const rate = (Math.max(0, total - (last.totals.get(name) ?? 0)) * 1000) / (at - last.at);
      this.#rates.set(name, [...(this.#rates.get(name) ?? []).slice(1 - POINTS), rate]);
    }
    this.#draw([...this.#rates].filter(([, rates]) => rates.some(Boolean)));
  }

  /** @param {[string, number[]][]} lines */
  #draw(lines) {
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    Object.assign(this.#canvas, {
      width: width * devicePixelRatio,
      height: height * devicePixelRatio,
    });
    const pen = /** @type {CanvasRenderingContext2D} */ (this.#canvas.getContext("2d"));
    pen.scale(devicePixelRatio, devicePixelRatio);
    const peak = Math.max(1, ...lines.flatMap(([, rates]) => rates));
    const unit = 10 ** Math.floor(Math.log10(peak));
    const top = Math.ceil(peak / unit) * unit;
    const y = (/** @type {number} */ rate) => height - 2 - (rate / top) * (height - 18);
    pen.font = "11px system-ui, sans-serif";
    for (const level of [0, top / 2, top]) {
      pen.fillStyle = "#7fd4ff26";
      pen.fillRect(0, Math.round(y(level)), width, 1);
      pen.fillStyle = "#8fabc2";
      pen.fillText(compact(level), 0, y(level) - 4);
    }
    const keys = lines.map(([name, rates], index) => {
      const colour = COLOURS[index % COLOURS.length];
      Object.assign(pen, { strokeStyle: colour, lineWidth: 1.8, lineJoin: "round" }).beginPath();
      for (const [at, rate] of rates.entries()) {
        pen.lineTo(width * (1 - (rates.length - 1 - at) / (POINTS - 1)), y(rate));
      }
      pen.stroke();
      const key = element("span", `${name} ${compact(rates[rates.length - 1])}`);
      key.style.color = colour;
      return key;
    });
    this.#legend.replaceChildren(...keys);
  }
}
