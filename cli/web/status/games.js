// The list of rooms and sessions, with what is wrong with each player.

import { milliseconds } from "../dom.js";
import { actionButton } from "./actions.js";
import { explain } from "./reasons.js";
import { counted, duration, exact, fill, tag } from "./render.js";

/** @import { Path, Player, Report, Room, Seat, Session } from "./server.js" */

/** Each report pings the players in it, so one that stays silent this long has stalled. */
const STALL = 2500;
/** After a longer time between two reports, the earlier one's pings say nothing of the present. */
const PAUSE = 4000;
const SLOW_ROUND_TRIP = 150;

/** @type {Map<string | number, number>} Since when each listed game has been in every report. */
let watchedSince = new Map();
let latest = 0;

/** @type {(report: Report, find: string) => void} */
export function showGames({ rooms, sessions, now, has_api }, find) {
  const earlier = now - latest < PAUSE ? watchedSince : new Map();
  watchedSince = new Map([...rooms, ...sessions].map(({ id }) => [id, earlier.get(id) ?? now]));
  latest = now;
  const watched = (/** @type {string | number} */ id) => now - (watchedSince.get(id) ?? now);
  fill(
    "members",
    ...rooms.map((room) => roomCard(room, watched(room.id), has_api, find)),
    ...sessions.map((session) => sessionCard(session, watched(session.id), has_api)),
  );
}

/** @type {(room: Room, watched: number, hasApi: boolean, find: string) => HTMLElement} */
function roomCard(room, watched, hasApi, find) {
  const { game, code } = room;
  const facts = [
    `${room.players.length} of ${room.max_players} seats`,
    room.spectators > 0 && `${room.spectators} watching`,
    room.plan ? explain(room.plan) : "in the lobby",
    room.is_locked && "locked",
    room.has_password && "has a password",
  ];
  const playerRow = (/** @type {Player} */ player) => {
    const { id, name, user, address, seat, connection } = player;
    const target = { game, code, name, user, address, player: id };
    const made = row({
      who: [tag("bdi", name), player.is_host && tag("small", " host")],
      user,
      address,
      transport: seat?.transport ?? (player.is_member ? "no path" : "rooms"),
      path: seat ?? (player.is_member ? null : connection),
      drops: (seat?.drops ?? 0) + (connection?.drops ?? 0) + player.missed,
      watched,
      notes: [
        player.is_away && "Away",
        player.is_member && !seat && "It has no path to the relay",
        player.missed > 0 && `It has missed ${counted(player.missed, "packet")}`,
        connection?.links_work === false && "A direct link failed, so it uses the relay",
        connection?.is_behind && "Reads too slowly",
        dropNote(seat),
      ],
      buttons: hasApi ? [actionButton("Kick", target), actionButton("Ban", target)] : [],
    });
    const isNamed = find !== "" && name.toLowerCase().includes(find.toLowerCase());
    made.classList.toggle("match", isNamed || [id, user, address].includes(find));
    return made;
  };
  const close = hasApi && actionButton("Close", { game, code });
  return card(`${game}/${code}`, facts, close, room.players.map(playerRow));
}

/** @type {(session: Session, watched: number, hasApi: boolean) => HTMLElement} */
function sessionCard({ id, waiting, seats }, watched, hasApi) {
  const seatRow = (/** @type {Seat} */ seat) => {
    const name = seat.id === 1 ? "Host" : `Client ${seat.id}`;
    return row({
      who: [name],
      address: seat.address,
      transport: seat.transport,
      path: seat,
      drops: seat.drops,
      watched,
      notes: [seat.round_trip === null && "Has not answered a ping", dropNote(seat)],
      buttons: hasApi ? [actionButton("Ban", { name, address: seat.address })] : [],
    });
  };
  const facts = [`${seats.length} seated`, waiting > 0 && `${waiting} waiting for the host`];
  const end = hasApi && actionButton("End", { session: id });
  return card(`Session ${id}`, facts, end, seats.toSorted((a, b) => a.id - b.id).map(seatRow));
}

/** @param {Seat | null} seat */
function dropNote(seat) {
  return seat?.last_drop ? `Latest drop: ${explain(seat.last_drop)}` : false;
}

/** @type {(title: string, facts: (string | false)[], button: Node | false, rows: Node[]) => HTMLElement} */
function card(title, facts, button, rows) {
  const heading = tag("h3", tag("bdi", title));
  const header = tag(
    "header",
    heading,
    tag("span.facts", facts.filter(Boolean).join(" · ")),
    button,
  );
  return tag("article", header, ...rows);
}

/**
 * @param {{who: (Node | string | false)[], user?: string, address: string, transport: string,
 *   path: Path | null, drops: number, watched: number, notes: (string | false | undefined)[],
 *   buttons: Node[]}} player `path` is the one that its game's messages take.
 */
function row({ who, user, address, transport, path, drops, watched, notes, buttons }) {
  const silence = path?.silent_for ?? 0;
  const isStalled = Math.min(silence, watched) > STALL;
  // What the first report has may be from the player's join.
  const roundTrip = watched > 0 && !isStalled ? path?.round_trip : null;
  const isSlow = (roundTrip ?? 0) >= SLOW_ROUND_TRIP;
  const stall = isStalled && `Stalled: silent for ${duration(silence)}`;
  const faults = [stall, ...notes].filter(Boolean).join(". ");
  return tag(
    "div.player",
    tag("span.name", ...who, user && tag("bdi.user", user)),
    tag("span.where", tag("span.address", address), " ", tag("span.transport", transport)),
    tag(
      `span.trip${isSlow ? ".warn" : ""}`,
      milliseconds(roundTrip) || (path && !isStalled ? "…" : "–"),
    ),
    tag(`span.drops${drops ? ".warn" : ""}`, `${exact(drops)} dropped`),
    tag("span.buttons", ...buttons),
    faults && tag("p.notes.bad", faults),
  );
}
