// The panels around the sea: the invitation, the round, the scores and warnings.

import { byId, element, milliseconds, row } from "../dom.js";
import { hueOf } from "./fish.js";
import { roundOf, secondsOf } from "./round.js";

/** @import { GameRoom } from "../client/lanternfish.js" */
/** @import { Game } from "./game.js" */

const PATHS = { self: "you", direct: "Direct", turn: "TURN", relay: "Relay", none: "no path" };

const hud = byId("hud", HTMLElement);
const readyButton = byId("ready", HTMLButtonElement);
const startButton = byId("start", HTMLButtonElement);
const lengthButtons = [...byId("lengths", HTMLElement).querySelectorAll("button")];

/** @type {(id: string, text: string) => void} */
function setText(id, text) {
  const target = byId(id, HTMLElement);
  if (target.textContent !== text) target.textContent = text;
}

/** @param {number} time In milliseconds. */
function minutes(time) {
  const seconds = Math.max(0, Math.ceil(time / 1000));
  return `${Math.floor(seconds / 60)}:${`${seconds % 60}`.padStart(2, "0")}`;
}

/** @type {(room: GameRoom, game: Game) => void} */
export function showHud(room, game) {
  readyButton.onclick = () => room.setReady(!room.me.isReady);
  startButton.onclick = () => room.start({ force: true });
  for (const button of lengthButtons) {
    button.onclick = () => room.setProperties({ seconds: Number(button.value) });
  }
  /** @type {number | undefined} */
  let stopsAt;
  room.on("draining", ({ deadline }) => {
    stopsAt = deadline;
  });

  // The room is always up to date, so the panels are simply drawn from it again and again.
  const draw = () => {
    setText("kind", room.options.public ? "Open sea" : "Private game");
    setText("code", room.code);
    byId("invite", HTMLAnchorElement).hash = room.code;
    setText("warning", warning(room, stopsAt));
    drawRound(room, game);
    drawScores(room, game);
  };
  const timer = setInterval(draw, 200);
  draw();
  hud.hidden = false;
  room.on("close", () => {
    clearInterval(timer);
    hud.hidden = true;
  });
}

/** @type {(room: GameRoom, stopsAt: number | undefined) => string} */
function warning(room, stopsAt) {
  if (!room.isConnected) return "The connection is lost. Trying again…";
  return stopsAt ? `The server shuts down in ${minutes(stopsAt - Date.now())}.` : "";
}

/** @type {(room: GameRoom, game: Game) => void} */
function drawRound(room, game) {
  const { phase, left } = roundOf(room);
  hud.dataset.phase = phase;
  setText("clock", phase === "countdown" ? `${Math.ceil(left / 1000)}` : minutes(left));
  setText("result", room.matches === 0 ? "Warm up, then say ready" : result(room, game));
  const ready = room.players.filter((player) => player.isReady).length;
  const waiting = `${ready} of ${room.players.length} ready`;
  setText("ready", room.me.isReady ? waiting : room.matches === 0 ? "Ready" : "Rematch");
  readyButton.classList.toggle("plain", room.me.isReady);
  startButton.hidden = !(room.isHost && room.me.isReady && ready < room.players.length);
  for (const button of lengthButtons) {
    button.disabled = !room.isHost;
    button.ariaPressed = `${Number(button.value) === secondsOf(room)}`;
  }
}

/** @type {(room: GameRoom, game: Game) => string} */
function result(room, game) {
  const best = Math.max(...room.players.map((player) => game.scoreOf(player)));
  const winners = room.players.filter((player) => game.scoreOf(player) === best);
  if (best === 0) return "Nobody scored";
  return winners.length > 1 ? `A draw at ${best}` : `${winners[0].name} wins with ${best}`;
}

/** @type {(room: GameRoom, game: Game) => void} */
function drawScores(room, game) {
  const players = room.players.sort(
    (one, other) => game.scoreOf(other) - game.scoreOf(one) || one.number - other.number,
  );
  const rows = players.map((player) => {
    const path = player.isAway ? "away" : PATHS[player.path];
    const score = `${game.scoreOf(player)}`;
    const line = row(element("bdi", player.name), path, milliseconds(player.roundTrip), score);
    line.style.setProperty("--hue", `${hueOf(player)}`);
    line.classList.toggle("host", player === room.host);
    line.classList.toggle("ready", player.isReady && !room.isStarted);
    line.dataset.path = player.isAway ? "away" : player.path;
    return line;
  });
  byId("players", HTMLElement).replaceChildren(...rows);
}
