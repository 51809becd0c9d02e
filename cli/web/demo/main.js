// The ways into a room and out of it. Start reading here; the rules are in game.js.

import {
  createRoom,
  joinRoom,
  LanternfishError,
  listRooms,
  quickMatch,
  resumeRoom,
} from "../client/lanternfish.js";
import { byId } from "../dom.js";
import { showChat } from "./chat.js";
import { Controls } from "./controls.js";
import { Game } from "./game.js";
import { Home } from "./home.js";
import { showHud } from "./hud.js";
import { Scene } from "./scene.js";

/** @import { GameRoom } from "../client/lanternfish.js" */

const GAME = { server: ".", game: "lanternfish-demo", version: "1" };

const scene = new Scene(byId("sea", HTMLCanvasElement), byId("field", HTMLElement));
const controls = new Controls(scene);
const home = new Home({
  match: (name) =>
    enter(() =>
      quickMatch({ ...GAME, name, maxPlayers: 8, lateJoins: true, properties: { name } }),
    ),
  create: (name) => enter(() => createRoom({ ...GAME, name, maxPlayers: 8 })),
  join: (name, code) => enter(() => joinRoom({ ...GAME, name, code })),
  list: () => listRooms({ ...GAME, limit: 6 }),
});
/** @type {{room: GameRoom, game: Game} | undefined} */
let playing;
/** Entries take turns, so that a link that is pasted during one is followed after it. */
let entering = Promise.resolve();

byId("leave", HTMLButtonElement).onclick = () => playing?.room.leave();
addEventListener("hashchange", followLink);
requestAnimationFrame((now) => frame(now, now));
resume();

/** After a reload, the tab takes its seat back. A new tab that opens a link first asks for a name. */
async function resume() {
  const invited = codeInLink();
  try {
    const room = await resumeRoom(GAME);
    play(room);
    if (invited && invited !== room.code) home.join(invited);
  } catch (error) {
    const isNewTab = error instanceof LanternfishError && error.code === "NO_SAVED_SEAT";
    if (isNewTab) home.show({ code: invited });
    else goHome(error);
  }
}

function codeInLink() {
  return location.hash.slice(1).toUpperCase();
}

function followLink() {
  const code = codeInLink();
  if (code && code !== playing?.room.code) home.join(code);
}

/** @param {() => Promise<GameRoom>} how */
function enter(how) {
  entering = entering.then(async () => {
    await playing?.room.leave();
    await how().then(play, goHome);
  });
  return entering;
}

/** @param {GameRoom} room */
function play(room) {
  const game = new Game(room);
  playing = { room, game };
  home.hide(room.me.name);
  showHud(room, game);
  showChat(room, game);
  history.replaceState(null, "", `#${room.code}`);
  room.on("close", goHome);
}

/** @param {unknown} [error] */
function goHome(error) {
  playing = undefined;
  history.replaceState(null, "", location.pathname);
  home.show({ problem: error instanceof Error ? error.message : "" });
}

/** @type {(now: number, before: number) => void} */
function frame(now, before) {
  requestAnimationFrame((next) => frame(next, now));
  if (playing) controls.steer(playing.game.mine);
  playing?.game.step(Math.min(now - before, 250) / 1000);
  scene.draw(playing?.game, now);
}
