// A line chart over the time of day, with a gap wherever the server did not run.

import { byId } from "../dom.js";
import { clock, compact, duration, fill, tag } from "./render.js";

/** @import { Sample } from "./server.js" */

/** Samples come each second, so a longer time between two is an outage. */
const GAP = 3000;
const MINUTE = 60_000;
/** Leaves room for the labels of the two axes. */
const [LEFT, TOP, BOTTOM] = [36, 14, 18];
/** @type {Record<string, string>} */
const COLOURS = {
  udp: "#5fd4f4",
  dtls: "#6cf0c2",
  ws: "#ffd979",
  wss: "#ff9b6f",
  rooms: "#b79bff",
  in: "#5fd4f4",
  out: "#ffd979",
  drops: "#ffd979",
  refusals: "#ff8fc8",
  busy: "#6cf0c2",
};
const colourOf = (/** @type {string} */ line) => COLOURS[line] ?? "#e3f1fb";

/** @type {(name: string, attributes: object, ...children: (Node | string)[]) => Element} */
function shape(name, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

/**
 * @param {string} id Of a figure.
 * @param {Sample[]} history
 * @param {number} now
 * @param {(metric: string, label: string) => string | false} lineOf The line that a series adds to.
 */
export function drawChart(id, history, now, lineOf, scale = 1) {
  const [width, height] = [byId(id, HTMLElement).clientWidth, 110];
  if (width === 0) return;
  const age = now - (history[0]?.at ?? now);
  const span = (age < 2 * MINUTE ? 2 : age < 6 * MINUTE ? 6 : 15) * MINUTE;
  const samples = history.filter((it) => it.at >= now - span && it.seconds * 1000 < GAP);
  /** @type {Map<string, number[]>} */
  const lines = new Map();
  for (const [index, { rises, seconds }] of samples.entries()) {
    for (const [series, rise] of rises) {
      const line = lineOf(...series);
      if (!line) continue;
      const rates = lines.get(line) ?? samples.map(() => 0);
      rates[index] += (rise * scale) / seconds;
      lines.set(line, rates);
    }
  }
  const peak = Math.max(1, ...[...lines.values()].flat());
  const unit = 10 ** Math.floor(Math.log10(peak));
  const top = Math.ceil(peak / unit) * unit;
  const x = (/** @type {number} */ at) => LEFT + (width - LEFT) * (1 - (now - at) / span);
  const y = (/** @type {number} */ rate) => TOP + (height - TOP - BOTTOM) * (1 - rate / top);

  const levels = [0, top / 2, top].flatMap((rate) => [
    shape("path", { class: "grid", d: `M${LEFT} ${y(rate)}H${width}` }),
    shape("text", { class: "level", x: LEFT - 5, y: y(rate) + 3 }, compact(rate)),
  ]);
  const step = Math.max(MINUTE, span / 3);
  const times = [0, 1, 2, 3]
    .map((back) => (Math.floor(now / step) - back) * step)
    .filter((at) => x(at) >= LEFT)
    .flatMap((at) => [
      shape("path", { class: "grid", d: `M${x(at)} ${TOP}V${y(0) + 3}` }),
      shape(
        "text",
        { class: "time", x: Math.min(x(at), width - 15), y: height - 3 },
        clock(at).slice(0, 5),
      ),
    ]);
  const ends = [...samples.map((it) => it.at), now];
  const gaps = samples.flatMap(({ at }, index) => {
    const [from, to] = [x(at), x(ends[index + 1])];
    const length = ends[index + 1] - at;
    if (length < GAP) return [];
    const middle = Math.min((from + to) / 2, width - 34);
    return [
      shape("rect", { class: "gap", x: from, y: TOP, width: to - from, height: y(0) - TOP }),
      shape(
        "text",
        { class: "outage", x: middle, y: TOP - 4 },
        `no data, ${duration(length - 1000)}`,
      ),
    ];
  });
  const sorted = [...lines].sort(([a], [b]) => a.localeCompare(b));
  const paths = sorted.map(([line, rates]) => {
    const points = samples.map(({ at }, index) => {
      const isJoined = index > 0 && at - ends[index - 1] < GAP;
      return `${isJoined ? "L" : "M"}${x(at).toFixed(1)} ${y(rates[index]).toFixed(1)}h0`;
    });
    return shape("path", { class: "line", stroke: colourOf(line), d: points.join("") });
  });
  const keys = sorted.map(([line, rates]) => {
    const key = tag("span", `${line} ${compact(Math.round(rates[rates.length - 1]))}`);
    key.style.color = colourOf(line);
    return key;
  });
  const chart = shape("svg", { width, height }, ...levels, ...times, ...gaps, ...paths);
  fill(id, chart, tag("figcaption", ...(keys.length ? keys : ["none"])));
}
