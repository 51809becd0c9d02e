// Whether the server is well, and how near it is to each limit.

import { compact, exact, tag } from "./render.js";
import { totals } from "./server.js";

/** @import { Report, Sample } from "./server.js" */
/** @typedef {{title: string, setting: string, share: number, used: string, of: string}} Limit */

/** @type {Record<string, string>} */
const TITLES = {
  "server.max_rooms": "Rooms",
  "security.max_connections": "WebSockets",
  "neon.max_sessions": "Neon sessions",
  "neon.max_peers": "Neon peers",
  "ulimit -n": "Open sockets",
  "websocket.max_total_queue_bytes": "Queued bytes",
};
const NEARLY_FULL = 0.9;
/** The processor's load is the mean of so many seconds. */
const LOAD_SECONDS = 5;

/** @type {(report: Report, history: Sample[]) => Limit[]} */
export function limitsOf(report, history) {
  const limits = Object.entries(TITLES).flatMap(([setting, title]) => {
    const [used, most] = report.limits[setting] ?? [];
    if (used === undefined || most === undefined) return [];
    const format = setting.endsWith("bytes") ? compact : exact;
    return { title, setting, share: used / most, used: format(used), of: `of ${format(most)}` };
  });
  let [busy, seconds] = [0, 0];
  for (const sample of history.slice(-LOAD_SECONDS)) {
    busy += sample.rises.find(([[name]]) => name === "loop_seconds")?.[1] ?? 0;
    seconds += sample.seconds;
  }
  const share = Math.min(1, busy / (seconds * report.workers) || 0);
  const of = `of ${report.workers} worker${report.workers > 1 ? "s" : ""}`;
  const used = `${Math.round(share * 100)}%`;
  return [...limits, { title: "Processor", setting: "--workers", share, used, of }];
}

/** @param {Limit} limit */
export function limitTile({ title, setting, share, used, of }) {
  const meter = Object.assign(document.createElement("progress"), { value: share });
  meter.ariaLabel = title;
  const level = share >= 1 ? ".bad" : share >= NEARLY_FULL ? ".warn" : "";
  const amount = tag("p", tag("b", used), " ", tag("span", of));
  return Object.assign(tag(`div.panel${level}`, tag("h2", title), amount, meter), {
    title: setting,
  });
}

/**
 * The server's state in words, and `good`, `warn` or `bad`.
 * @type {(report: Report, limits: Limit[]) => [string, string]}
 */
export function stateOf(report, limits) {
  const gauge = (/** @type {string} */ name) => totals(report, name).get("");
  /** @type {(heading: string, isSo: (share: number) => boolean) => string | false} */
  const name = (heading, isSo) => {
    const names = limits.filter((it) => isSo(it.share)).map((it) => `${it.title} (${it.setting})`);
    return names.length > 0 && `${heading}: ${names.join(", ")}`;
  };
  const faults = [
    gauge("draining") === 1 && "Draining: no new games",
    gauge("cluster_lease") === 0 && "Cut off from its cluster",
    name("Full", (share) => share >= 1),
    gauge("store_healthy") === 0 && "Games are not being kept: the store is failing or too slow",
  ].filter(Boolean);
  const warning = name("Nearly full", (share) => share >= NEARLY_FULL && share < 1);
  const parts = [faults.length === 0 && "Serving", ...faults, warning];
  if (gauge("store_healthy") === 1) parts.push("games are kept");
  return [parts.filter(Boolean).join(" · "), faults.length ? "bad" : warning ? "warn" : "good"];
}
