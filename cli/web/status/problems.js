// The latest refusals and warnings, and the totals of all that went wrong.

import { explain } from "./reasons.js";
import { clock, exact, fill, tag } from "./render.js";
import { totals } from "./server.js";

/** @import { Problem, Report, Sample } from "./server.js" */

const TOTALS = { refusals: "Refusals", drops: "Drops", departures: "Departures" };

/** @type {(report: Report, isSearch: boolean) => void} */
export function showProblems({ problems, now }, isSearch) {
  const none = tag("li.faint", isSearch ? "None that match." : "None since the start.");
  fill("problems", ...(problems.length ? problems.map((it) => entry(it, now)) : [none]));
}

/** @type {(problem: Problem, now: number) => HTMLElement} */
function entry({ kind, reason, text, address, place, name, count, first, last }, now) {
  const when = (/** @type {number} */ at) => {
    const day = new Date(at).toDateString();
    return day === new Date(now).toDateString() ? clock(at) : `${day.slice(4, 10)} ${clock(at)}`;
  };
  const who = [name, address, place].flatMap((it) => (it ? [" ", tag("bdi", it)] : []));
  const repeats = count > 1 && tag("span.faint", ` · ${exact(count)} times since ${when(first)}`);
  const words = text ? text[0].toUpperCase() + text.slice(1) : explain(reason ?? kind);
  return tag(
    "li",
    tag("p", tag("time", when(last)), " ", tag(`b.${kind}`, kind), ...who),
    tag("p", tag("bdi", words), " ", reason && tag("code", reason), repeats),
  );
}

/** @type {(report: Report, history: Sample[]) => void} */
export function showTotals(report, history) {
  const recent = history.filter((it) => it.at > report.now - 60_000).flatMap((it) => it.rises);
  const rows = Object.entries(TOTALS).flatMap(([metric, title]) => {
    const counts = [...totals(report, metric, "reason")].filter(([, count]) => count > 0);
    const reasonRow = (/** @type {[string, number]} */ [reason, count]) => {
      const rises = recent.filter(([[name, label]]) => name === metric && label === reason);
      const lately = rises.reduce((sum, [, rise]) => sum + rise, 0);
      const cause = tag("td", explain(reason), " ", tag("code", reason));
      return tag("tr", cause, tag("td", exact(lately)), tag("td", exact(count)));
    };
    const heading = tag("tr", tag("th", title), tag("th", "Last min"), tag("th", "In all"));
    return counts.length ? [heading, ...counts.map(reasonRow)] : [];
  });
  fill("totals", ...(rows.length ? rows : [tag("tr", tag("td.faint", "None since the start."))]));
}
