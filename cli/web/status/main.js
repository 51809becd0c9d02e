// The status page: asks the server how it stands once a second.

import { byId, element, milliseconds, row } from "../dom.js";
import { Chart, compact } from "./chart.js";

/** @typedef {{address: string, round_trip: number | null, drops: number}} Wire */
/** @typedef {Wire & {id: number, transport: string}} Seat */
/**
 * @typedef {object} Player
 * @property {string} name
 * @property {boolean} is_authority
 * @property {boolean} has_ticket
 * @property {(Wire & {is_behind: boolean, links_work: boolean | null}) | null} connection
 * @property {Seat | null} seat
 */
/**
 * @typedef {object} Report
 * @property {string} version
 * @property {{name: string, samples: [[string, string][], number][]}[]} metrics
 * @property {{game: string, code: string, max_players: number, rung: string | null,
 *   spectators: number, players: Player[]}[]} rooms
 * @property {{id: number, waiting: number, seats: Seat[]}[]} sessions
 * @property {string[]} warnings
 */

const TILES = {
  rooms: "Rooms",
  sessions: "Sessions",
  peers: "Neon peers",
  websockets: "WebSockets",
  plans: "Plans",
  fallbacks: "Fallbacks",
};
const CHARTS = Object.entries({
  messages: ["transport"],
  bytes: ["transport"],
  drops: ["layer", "reason"],
}).map(([name, labels]) => ({ name, labels, chart: new Chart(byId(name, HTMLElement)) }));

const door = byId("door", HTMLFormElement);
const board = byId("board", HTMLElement);
const findField = byId("find", HTMLInputElement);

door.addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.token = byId("token", HTMLInputElement).value.trim();
  poll();
});
addEventListener("hashchange", () => location.reload());
if (location.hash.startsWith("#token=")) {
  sessionStorage.token = location.hash.slice("#token=".length);
  history.replaceState(null, "", location.pathname);
}
let timer = 0;
poll();

async function poll() {
  try {
    // A header is bytes, so the token goes as its UTF-8.
    const token = String.fromCharCode(...new TextEncoder().encode(sessionStorage.token ?? ""));
    const response = await fetch(`status/data?${new URLSearchParams({ find: findField.value })}`, {
      headers: { authorization: `Bearer ${token}` },
      signal: AbortSignal.timeout(5000),
    });
    const isRefused = response.status === 401;
    [door.hidden, board.hidden] = [!isRefused, isRefused];
    if (isRefused) return fill("problem", token ? ["That is not this server’s token."] : []);
    show(await response.json());
  } catch {
    setState("No answer from the server. What is shown is stale.", true);
  }
  clearTimeout(timer);
  timer = setTimeout(poll, 1000);
}

/** @param {Report} report */
function show(report) {
  const total = (/** @type {string} */ name) => totals(report, name, []).get("") ?? 0;
  const isDraining = total("draining") > 0;
  const isKeeping = totals(report, "store_healthy", []).get("");
  const state = [
    isDraining ? "Draining" : "Serving",
    isKeeping === 1 && "games are kept",
    isKeeping === 0 && "games are not being kept: the store is failing or too slow",
    `version ${report.version}`,
  ];
  setState(state.filter(Boolean).join(" · "), isDraining || isKeeping === 0);
  fill(
    "tiles",
    Object.entries(TILES).map(([name, title]) =>
      Object.assign(element("div", element("h2", title), element("b", compact(total(name)))), {
        className: "panel",
      }),
    ),
  );
  for (const { name, labels, chart } of CHARTS) chart.add(totals(report, name, labels));
  fill("members", [...report.rooms.flatMap(roomRows), ...report.sessions.flatMap(sessionRows)]);
  const [rooms, sessions] = [report.rooms.length, report.sessions.length];
  fill("shown", [
    `Listed: ${rooms} of ${total("rooms")} rooms, and ${sessions} of the sessions that belong to no room.`,
  ]);
  fill(
    "troubles",
    ["refusals", "drops", "departures"].flatMap((name) =>
      [...totals(report, name, ["layer", "reason"])]
        .filter(([, count]) => count > 0)
        .map(([reason, count]) => row(name, reason, compact(count))),
    ),
  );
  fill(
    "warnings",
    report.warnings.map((line) => element("li", line)),
  );
}

/**
 * A metric's sums, by the values of some of its labels.
 * @type {(report: Report, name: string, labels: string[]) => Map<string, number>}
 */
function totals({ metrics }, name, labels) {
  const sums = new Map();
  for (const [pairs, value] of metrics.find((metric) => metric.name === name)?.samples ?? []) {
    const key = pairs.flatMap(([label, text]) => (labels.includes(label) ? [text] : [])).join(" ");
    sums.set(key, (sums.get(key) ?? 0) + value);
  }
  return sums;
}

/** @param {Report["rooms"][number]} room */
function roomRows({ game, code, max_players, rung, spectators, players }) {
  const facts = `${players.length} of ${max_players} seats · ${spectators} watching · ${rung ?? "in the lobby"}`;
  const playerRow = (
    /** @type {Player} */ { name, is_authority, has_ticket, connection, seat },
  ) => {
    const notes = [
      has_ticket && !seat && "has not reached the room’s session",
      connection?.links_work === false && "a direct link failed",
      connection?.is_behind && "reads too slowly",
    ];
    return row(
      is_authority ? `${name} (host)` : name,
      connection?.address ?? "another node",
      seat ? `rooms + ${seat.transport}` : "rooms",
      milliseconds(connection?.round_trip ?? seat?.round_trip),
      `${(connection?.drops ?? 0) + (seat?.drops ?? 0)}`,
      notes.filter(Boolean).join("; "),
    );
  };
  return [heading(`${game}/${code}`, facts), ...players.map(playerRow)];
}

/** @param {Report["sessions"][number]} session */
function sessionRows({ id, waiting, seats }) {
  const seatRow = (/** @type {Seat} */ { id, address, transport, round_trip, drops }) => {
    const note = round_trip === null ? "has not answered a ping" : "";
    return row(
      id === 1 ? "Host" : `Client ${id}`,
      address,
      transport,
      milliseconds(round_trip),
      `${drops}`,
      note,
    );
  };
  return [
    heading(`Session ${id}`, `${seats.length} seated · ${waiting} waiting for the host`),
    ...seats.map(seatRow),
  ];
}

/** @type {(title: string, facts: string) => HTMLElement} */
function heading(title, facts) {
  const cell = Object.assign(element("td", element("b", element("bdi", title)), ` · ${facts}`), {
    colSpan: 6,
  });
  return Object.assign(element("tr", cell), { className: "group" });
}

/** @type {(text: string, isBad: boolean) => void} */
function setState(text, isBad) {
  fill("state", [text]);
  byId("state", HTMLElement).classList.toggle("bad", isBad);
}

/**
 * Replaces only the children that differ, so that a selection in the others survives.
 * @type {(id: string, children: (Node | string)[]) => void}
 */
function fill(id, children) {
  const parent = byId(id, HTMLElement);
  const [old, fresh] = [[...parent.childNodes], [...element("div", ...children).childNodes]];
  for (const [index, child] of fresh.entries()) {
    if (!old[index]) parent.append(child);
    else if (!old[index].isEqualNode(child)) old[index].replaceWith(child);
  }
  for (const child of old.slice(fresh.length)) child.remove();
}
