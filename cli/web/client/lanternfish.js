// The browser client of Lanternfish. This is the only module to import.

import { LanternfishError } from "./basics.js";
import { checkOptions, invalid, ROOM_OPTIONS } from "./options.js";
import { Room } from "./room.js";
import { Session } from "./session.js";
import { Signaling } from "./signaling.js";
import { ownIdentity, randomId, savedSeat } from "./storage.js";

export { LanternfishError };

/** @import { AnyOptions, Entry, Filter, ListOptions, NewRoom } from "./options.js" */

/** @typedef {import("./basics.js").Data} Data */
/** @typedef {import("./options.js").Options} Options */
/** @typedef {import("./options.js").Properties} Properties */
/** @typedef {import("./room.js").Room} GameRoom */
/** @typedef {import("./roster.js").Path} Path */
/** @typedef {import("./roster.js").Player} Player */
/** @typedef {import("./session.js").Session} NeonSession */
/** @typedef {import("./storage.js").Credentials} Credentials */
/**
 * @typedef {object} ListedRoom
 * @property {string} code
 * @property {number} players The seats that are taken or reserved.
 * @property {number} maxPlayers
 * @property {Properties} properties Those that are listed.
 * @property {boolean} isStarted
 * @property {boolean} isLocked
 * @property {boolean} hasPassword
 */

/**
 * Creates a room. Others join it with its `code`.
 * @param {Options & Entry & NewRoom} options
 */
export async function createRoom(options) {
  return join(checkCodeless(options), {});
}

/**
 * Joins a room. A code that no room has fails with `ROOM_NOT_FOUND`.
 * @param {Options & Entry & {code: string}} options
 */
export async function joinRoom(options) {
  const checked = checkOptions(options, ROOM_OPTIONS, [...ENTRY, "code"]);
  return join(checked, { room_code: cleanCode(checked.code), join_only: true });
}

/**
 * Joins the room that has a code of the game's choice, or creates it.
 * @param {Options & Entry & NewRoom & {code: string}} options
 */
export async function joinOrCreateRoom(options) {
  const checked = checkOptions(options, ROOM_OPTIONS, [...ENTRY, "code"]);
  return join(checked, { room_code: cleanCode(checked.code) });
}

/**
 * Joins the fullest public room that fits `match`, or creates one with those properties.
 * @param {Options & Entry & NewRoom & {match?: Filter}} options
 */
export async function quickMatch(options) {
  const checked = checkCodeless(options);
  return join(checked, {}, checked.match ?? {});
}

/**
 * Takes back a seat: the one that this tab had in `game` before it was reloaded, or the one that
 * `credentials` are for. With nothing to resume, it fails at once with `NO_SAVED_SEAT`.
 * @param {Options & {version?: string} & ({game: string} | {credentials: Credentials})} options
 */
export async function resumeRoom(options) {
  /** @type {AnyOptions} */
  const checked = checkOptions(options, ROOM_OPTIONS, ["server"]);
  const { game, credentials: given } = checked;
  if (!given && !game) throw invalid("the option game, or else credentials, is missing");
  const saved = game && !given ? savedSeat(game) : undefined;
  const data = given ?? saved?.get();
  if (!data) throw new LanternfishError("NO_SAVED_SEAT", "this tab has no game to return to");
  // The server knows the seat, but not that a reload has brought a new build.
  const { app_id: appId, version = "" } = data;
  try {
    if ((checked.version ?? version) !== version) {
      const reason = `the room runs version "${version}", and this is "${checked.version}"`;
      throw new LanternfishError("VERSION_MISMATCH", reason);
    }
    return await Room.enter({ appId, version, ...checked }, { type: "Reconnect", data });
  } catch (error) {
    const { code } = /** @type {LanternfishError} */ (error);
    if (code !== "UNREACHABLE" && code !== "SERVICE_UNAVAILABLE") saved?.set(undefined);
    throw error;
  }
}

/**
 * Lists a page of a game's public rooms. If there are more, the array's `next` is their `cursor`.
 * @param {Options & ListOptions} options
 * @returns {Promise<ListedRoom[] & {next?: string}>}
 */
export function listRooms(options) {
  return new Promise((resolve, reject) => {
    const checked = checkOptions(options, ROOM_OPTIONS, ["server", "game"]);
    const { game: game_name, version, match, all, limit, cursor } = checked;
    const data = { game_name, version, match, all, limit, cursor };
    const signaling = new Signaling(checked, {
      request: () => ({ type: "ListRooms", data }),
      received: ({ data: { rooms, next } }) => {
        signaling.close();
        resolve(Object.defineProperty(rooms.map(listedRoom), "next", { value: next }));
      },
      failed: reject,
    });
  });
}

/**
 * Joins a plain Neon session as a client.
 * @param {import("./session.js").SessionOptions} options
 * @returns {Promise<Session>}
 */
export function joinSession(options) {
  return Session.join(options);
}

const ENTRY = ["server", "game", "name"];

/** @param {AnyOptions} options */
function checkCodeless(options) {
  const checked = checkOptions(options, ROOM_OPTIONS, ENTRY);
  if (checked.code) throw invalid("to choose a room's code, call joinOrCreateRoom");
  return checked;
}

/**
 * People pass codes on in groups, and type them with any keyboard.
 * @param {string} code
 */
function cleanCode(code) {
  return code.normalize("NFKC").replace(/[\s\p{Pd}\p{Cf}]/gu, "");
}

/**
 * @param {AnyOptions} options
 * @param {{room_code?: string, join_only?: boolean}} target
 * @param {Filter} [match]
 * @returns {Promise<Room>}
 */
function join(options, target, match) {
  const member_options = {
    key: randomId(),
    identity: options.identity ?? ownIdentity(),
    version: options.version,
    player_properties: options.playerProperties,
    party: options.party,
    match,
    public: options.public,
    late_joins: options.lateJoins,
    properties: options.properties,
    host_timeout_ms: options.hostTimeout,
  };
  const data = {
    ...target,
    game_name: options.game,
    player_name: options.name?.trim().normalize(),
    password: options.password || undefined,
    max_players: options.maxPlayers,
    member_options,
  };
  return Room.enter(options, { type: "JoinRoom", data });
}

/**
 * @param {any} room As on the wire.
 * @returns {ListedRoom}
 */
function listedRoom({ code, players, max_players, properties, started, locked, has_password }) {
  const state = { isStarted: started, isLocked: locked, hasPassword: has_password };
  return { code, players, maxPlayers: max_players, properties, ...state };
}
