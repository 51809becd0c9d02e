// What players say, and the game's own notices.

import { byId, element } from "../dom.js";
import { hueOf } from "./fish.js";

/** @import { GameRoom, Player } from "../client/lanternfish.js" */
/** @import { Game } from "./game.js" */

const MAX_CHARACTERS = 200;
/** One character can have any number of marks, so its length in code units is bounded too. */
const MAX_UNITS = MAX_CHARACTERS * 16;
const LINES = 6;

const log = byId("log", HTMLElement);
const field = byId("say", HTMLInputElement);

/**
 * The characters as a reader counts them, so that no emoji is cut in two.
 * @param {string} text
 */
const characters = (text) =>
  Array.from(new Intl.Segmenter().segment(text.slice(0, MAX_UNITS)), (it) => it.segment);

/** @type {(kind: "said" | "notice", player: Player, text: string) => void} */
function add(kind, player, text) {
  const line = element("li", element("bdi", player.name), " ", element("span", text));
  line.className = kind;
  line.style.setProperty("--hue", `${hueOf(player)}`);
  log.replaceChildren(...[...log.children, line].slice(-LINES));
}

/** @type {(room: GameRoom, game: Game) => void} */
export function showChat(room, game) {
  log.replaceChildren();
  field.oninput = () => {
    const isTooLong = field.value.length > MAX_UNITS || characters(field.value)[MAX_CHARACTERS];
    field.setCustomValidity(isTooLong ? `A message has at most ${MAX_CHARACTERS} characters.` : "");
  };
  byId("chat", HTMLFormElement).onsubmit = (event) => {
    event.preventDefault();
    if (field.value.trim()) game.say(field.value.trim());
    field.value = "";
  };
  game.onSay = (player, text) => {
    const shown = characters(text).slice(0, MAX_CHARACTERS).join("");
    add("said", player, shown === text ? text : `${shown}…`);
  };
  room.on("join", (player) => add("notice", player, "dived in"));
  room.on("leave", (player) => add("notice", player, "swam off"));
  room.on("host", (player) => add("notice", player, "is the host now"));
  room.on("error", ({ message }) => add("notice", room.me, `was refused: ${message}`));
}
