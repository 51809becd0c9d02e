// The page: the door, the controls and the panels.

import { createRoom, joinRoom } from "../client/lanternfish.js";
import { byId, element, milliseconds, row } from "../dom.js";
import { clamp, Game, HEIGHT, WIDTH } from "./game.js";
import { Scene } from "./scene.js";

/** @import { GameRoom, Player } from "../client/lanternfish.js" */

const NAMES = ["Lumen", "Glimmer", "Flicker", "Ember", "Nova", "Wisp", "Halo", "Spark"];
const PATHS = {
  self: "you",
  direct: "WebRTC",
  turn: "WebRTC by TURN",
  relay: "Relay",
  none: "Unreachable",
};
/** @type {Record<string, [number, number]>} */
const KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const canvas = byId("sea", HTMLCanvasElement);
const door = byId("door", HTMLFormElement);
const hud = byId("hud", HTMLElement);
const nameField = byId("name", HTMLInputElement);
const codeField = byId("wanted-code", HTMLInputElement);
const sayField = byId("say", HTMLInputElement);
const scene = new Scene(canvas);
/** @type {Set<string>} */
const pressed = new Set();
/** @type {Game | undefined} */
let game;

nameField.value = `${NAMES[Math.floor(Math.random() * NAMES.length)]} ${Math.floor(10 + Math.random() * 90)}`;
codeField.value = location.hash.slice(1);

door.addEventListener("submit", async (event) => {
  event.preventDefault();
  const button = byId("dive", HTMLButtonElement);
  const options = { server: ".", game: "lanternfish-demo", name: nameField.value };
  // A pasted link ends with its code.
  const code = codeField.value.replace(/.*#/, "").trim();
  button.disabled = true;
  try {
    const room = await (code ? joinRoom({ ...options, code }) : createRoom(options));
    // Starting at once lets each newcomer link up as it arrives.
    if (!room.isStarted) {
      room.setReady();
      room.start();
    }
    play(room);
  } catch (error) {
    showDoor(error);
  }
  button.disabled = false;
});

byId("chat", HTMLFormElement).addEventListener("submit", (event) => {
  event.preventDefault();
  if (sayField.value.trim()) game?.say(sayField.value);
  sayField.value = "";
});

canvas.addEventListener("pointermove", (event) => steer(scene.locate(event)));
canvas.addEventListener("pointerdown", (event) => steer(scene.locate(event)));
addEventListener("keydown", ({ key }) => key in KEYS && !sayField.value && pressed.add(key));
addEventListener("keyup", ({ key }) => pressed.delete(key));
addEventListener("blur", () => pressed.clear());
requestAnimationFrame((now) => frame(now, now));

/** @param {unknown} error */
function showDoor(error) {
  game = undefined;
  [door.hidden, hud.hidden] = [false, true];
  byId("problem", HTMLElement).textContent = error instanceof Error ? error.message : "";
}

/** @param {GameRoom} room */
function play(room) {
  const played = new Game(room);
  game = played;
  [door.hidden, hud.hidden] = [true, false];
  byId("code", HTMLOutputElement).value = room.code;
  byId("invite", HTMLAnchorElement).hash = room.code;
  history.replaceState(null, "", `#${room.code}`);

  /** @type {(player: Player, text: string) => void} */
  const log = (player, text) => {
    const [lines, line] = [
      byId("log", HTMLElement),
      element("li", element("b", player.name), text),
    ];
    line.style.setProperty("--hue", `${played.hueOf(player)}`);
    lines.replaceChildren(...[...lines.children].slice(-5), line);
  };
  played.onSay = log;
  room.on("join", (player) => log(player, "dived in"));
  room.on("leave", (player) => log(player, "swam off"));
  room.on("host", (player) => log(player, "is the host now"));
  room.on("connection", (isUp) =>
    log(room.me, isUp ? "is back" : "lost the server, and is trying again"),
  );
  const timer = setInterval(() => showPlayers(room, played), 250);
  room.on("close", (error) => {
    clearInterval(timer);
    showDoor(error);
  });
  showPlayers(room, played);
}

/** @type {(room: GameRoom, game: Game) => void} */
function showPlayers(room, game) {
  const players = room.players.sort((a, b) => game.scoreOf(b) - game.scoreOf(a));
  const rows = players.map((player) => {
    const line = row(
      player.name,
      PATHS[player.path],
      milliseconds(player.roundTrip),
      `${game.scoreOf(player)}`,
    );
    line.style.setProperty("--hue", `${game.hueOf(player)}`);
    line.classList.toggle("host", player === room.host);
    line.dataset.path = player.path;
    return line;
  });
  byId("players", HTMLElement).replaceChildren(...rows);
}

/** @param {{x: number, y: number}} toward */
function steer({ x, y }) {
  if (game) game.mine.target = { x: clamp(0, x, WIDTH), y: clamp(0, y, HEIGHT) };
}

/** @type {(now: number, before: number) => void} */
function frame(now, before) {
  requestAnimationFrame((next) => frame(next, now));
  if (game && pressed.size > 0) {
    const push = (/** @type {number} */ axis) =>
      [...pressed].reduce((sum, key) => sum + KEYS[key][axis] * 90, 0);
    steer({ x: game.mine.x + push(0), y: game.mine.y + push(1) });
  }
  game?.step(Math.min(now - before, 250) / 1000);
  scene.draw(game, now);
}
