// The status page: asks the server how it stands once a second.

import { byId } from "../dom.js";
import { confirmAction } from "./actions.js";
import { drawChart } from "./chart.js";
import { showGames } from "./games.js";
import { limitsOf, limitTile, stateOf } from "./health.js";
import { showProblems, showTotals } from "./problems.js";
import { clock, counted, duration, fill } from "./render.js";
import { request } from "./server.js";

/** @import { Report, Sample } from "./server.js" */

const INTERVAL = 1000;
/** How long typing must pause before the server is asked. */
const TYPING = 150;
/** Figures that are older are marked, even while a request is under way. */
const STALE = 4000;
/** As many as the server keeps. */
const SAMPLES = 900;

const door = byId("door", HTMLFormElement);
const board = byId("board", HTMLElement);
const findField = byId("find", HTMLInputElement);
const listButtons = [...byId("lists", HTMLElement).querySelectorAll("button")];
const [previous, next] = ["previous", "next"].map((id) => byId(id, HTMLButtonElement));

let list = "rooms";
/** @type {string[]} Where each page after the first began, up to the one that is shown. */
let cursors = [];
/** @type {Sample[]} It outlasts a restart of the server. */
let samples = [];
/** @type {Report | undefined} */
let report;
let [answeredAt, timer, staleTimer, polls] = [0, 0, 0, 0];

door.addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.token = byId("token", HTMLInputElement).value.trim();
  fill("problem");
  poll();
});
findField.addEventListener("input", () => turnTo([], TYPING));
for (const button of listButtons) {
  button.addEventListener("click", () => {
    list = button.value;
    for (const it of listButtons) it.ariaPressed = `${it === button}`;
    turnTo([]);
  });
}
previous.addEventListener("click", () => turnTo(cursors.slice(0, -1)));
next.addEventListener("click", () => report?.next && turnTo([...cursors, report.next]));
byId("members", HTMLElement).addEventListener("click", ({ target }) => {
  if (target instanceof HTMLButtonElement) confirmAction(target, !!report?.has_api_token, poll);
});
addEventListener("hashchange", () => location.reload());
if (location.hash.startsWith("#token=")) {
  sessionStorage.token = location.hash.slice("#token=".length);
  history.replaceState(null, "", location.pathname);
}
poll();

/** @type {(wanted: string[], delay?: number) => void} */
function turnTo(wanted, delay = 0) {
  cursors = wanted;
  next.disabled = true;
  if (byId("games", HTMLElement).getBoundingClientRect().top < 0)
    byId("games", HTMLElement).scrollIntoView();
  pollIn(delay);
}

/** Also discards the answer to a request that is under way. @param {number} delay */
function pollIn(delay) {
  polls++;
  clearTimeout(timer);
  timer = setTimeout(poll, delay);
}

async function poll() {
  const [number, find] = [++polls, findField.value.trim()];
  const query = new URLSearchParams({ find, list, since: `${samples.at(-1)?.at ?? 0}` });
  if (cursors.length) query.set("cursor", cursors[cursors.length - 1]);
  const response = await request(`status/data?${query}`).catch(() => {});
  const answer = response?.ok && (await response.json().catch(() => {}));
  if (number !== polls) return;
  if (response?.status === 401) {
    [door.hidden, board.hidden] = [false, true];
    clearTimeout(staleTimer);
    return fill("problem", ...(sessionStorage.token ? ["That is not this server’s token."] : []));
  }
  pollIn(INTERVAL);
  if (answer) show(answer, find);
  else showStale();
}

/** @type {(answer: Report, find: string) => void} */
function show(answer, find) {
  [report, answeredAt] = [answer, Date.now()];
  samples = [...samples, ...answer.history].slice(-SAMPLES);
  [door.hidden, board.hidden] = [true, false];
  board.className = find ? "searching" : "";
  clearTimeout(staleTimer);
  staleTimer = setTimeout(showStale, STALE);

  const limits = limitsOf(answer, samples);
  setState(...stateOf(answer, limits));
  fill("limits", ...limits.map(limitTile));
  drawCharts(answer.now, answer.workers);
  showProblems(answer, find !== "");
  showTotals(answer, samples);
  showGames(answer, find);
  fill("found", describeList(answer, find));
  [previous.disabled, next.disabled] = [cursors.length === 0, !answer.next];
  byId("pages", HTMLElement).hidden = previous.disabled && next.disabled;
  const advice = answer.has_api ? "" : " · Set security.api_token to kick, ban and close from here";
  fill(
    "about",
    `Version ${answer.version} · Up for ${duration(answer.now - answer.started)}${advice}`,
  );
}

function showStale() {
  if (!report || board.hidden) {
    door.hidden = false;
    return fill(
      "problem",
      "The server does not answer, so the token cannot be checked. Trying again…",
    );
  }
  board.classList.add("stale");
  const age = Date.now() - answeredAt;
  setState(
    `No answer for ${duration(age)}. These figures are stale, from ${clock(report.now)}`,
    "bad",
  );
  drawCharts(report.now + age, report.workers);
  clearTimeout(staleTimer);
  staleTimer = setTimeout(showStale, INTERVAL);
}

/** @type {(now: number, workers: number) => void} */
function drawCharts(now, workers) {
  drawChart("messages", samples, now, (metric, label) => metric === "messages" && label);
  drawChart("bytes", samples, now, (metric, label) => metric === "bytes" && label);
  drawChart("failures", samples, now, (metric) => ["drops", "refusals"].includes(metric) && metric);
  drawChart("load", samples, now, (metric) => metric === "loop_seconds" && "busy", 100 / workers);
}

/** @type {(report: Report, find: string) => string} */
function describeList({ rooms, sessions, next, list_error }, find) {
  const count = rooms.length + sessions.length;
  if (list_error) return `The games cannot be listed: ${list_error}.`;
  if (count === 0 && cursors.length) return "There are no more.";
  if (count === 0) return find ? `No room or session matches “${find}”.` : "There are none.";
  if (cursors.length || (next && find))
    return `Page ${cursors.length + 1}${find && ` of the games that match “${find}”`}`;
  return find && `${counted(count, "game")} found for “${find}”`;
}

/** @type {(text: string, level: string) => void} */
function setState(text, level) {
  fill("state", text);
  byId("state", HTMLElement).className = level;
  document.title = `${level === "good" ? "" : "⚠ "}Lanternfish status`;
}
