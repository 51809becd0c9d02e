// The browser client of Lanternfish. This is the only module to import.

import { Room } from "./room.js";
import { Session } from "./session.js";

export { LanternfishError } from "./basics.js";

/** @typedef {import("./basics.js").Data} Data */
/** @typedef {import("./peer.js").Path} Path */
/** @typedef {import("./peer.js").Player} Player */
/** @typedef {import("./room.js").Room} GameRoom */
/** @typedef {import("./session.js").Session} NeonSession */
/** @typedef {import("./signaling.js").Credentials} Credentials */
/** @typedef {import("./signaling.js").Options} Options */
/** @typedef {{game: string, name: string, password?: string}} Entry */

/**
 * Creates a room. Others join it with its `code`.
 * @param {Options & Entry & {maxPlayers?: number}} options
 * @returns {Promise<Room>}
 */
export function createRoom(options) {
  return Room.enter(options, { join: { ...entry(options), max_players: options.maxPlayers } });
}

/**
 * Joins a room. A code that no room has fails with `ROOM_NOT_FOUND`.
 * @param {Options & Entry & {code: string}} options
 * @returns {Promise<Room>}
 */
export function joinRoom(options) {
  // People pass codes on in groups, and type them with any keyboard.
  const code = options.code.normalize("NFKC").replace(/[\s\p{Pd}\p{Cf}]/gu, "");
  return Room.enter(options, { join: { ...entry(options), room_code: code, join_only: true } });
}

/**
 * Takes back a seat after a reload, with the `credentials` that the room last had.
 * @param {Options & {credentials: Credentials}} options
 * @returns {Promise<Room>}
 */
export function resumeRoom(options) {
  return Room.enter(options, { credentials: options.credentials });
}

/**
 * Joins a plain Neon session as a client.
 * @param {import("./session.js").SessionOptions} options
 * @returns {Promise<Session>}
 */
export function joinSession(options) {
  return Session.join(options);
}

/** @param {Entry} options */
function entry({ game, name, password }) {
  return {
    game_name: game,
    player_name: name.trim().normalize(),
    password: password || undefined,
  };
}
