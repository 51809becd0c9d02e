// The options of the calls that enter or list rooms, and the checks of what a game passes in.

import { LanternfishError } from "./basics.js";
import { routeUrl } from "./socket.js";

/** @import { Credentials } from "./storage.js" */

/** @typedef {Record<string, any>} Properties JSON by key. */
/**
 * @typedef {Record<string, unknown>} Filter For each key a value, an array of values to choose
 *   from, or a range of numbers such as `{min: 1, max: 5}`.
 */
/**
 * @typedef {object} Options How to reach the server.
 * @property {string | URL} server Such as `https://example.com/play/`.
 * @property {string} [appId] Needed if the server lists its apps. Only players of one app meet.
 * @property {() => string | Promise<string>} [connectToken] Fetches a fresh token to enter a room.
 * @property {boolean} [direct] Whether to link with peers, who then see this player's address. By
 *   default, only in rooms that have never been public.
 * @property {("mesh" | "host")[]} [topologies] The WebRTC shapes to accept; with none, all is relayed.
 * @property {RTCConfiguration} [rtc] Overrides for each link, such as `iceTransportPolicy`.
 */
/**
 * @typedef {object} Entry Who enters, and which game.
 * @property {string} game
 * @property {string} name
 * @property {string} [version] Only equal versions meet.
 * @property {string} [identity] A secret that gives the `user`. By default the browser keeps one.
 * @property {string} [password]
 * @property {Properties} [playerProperties] The others have them when they see this player join.
 * @property {{id: string, size: number}} [party] Friends who take their seats together.
 */
/**
 * @typedef {object} NewRoom What a room is created with.
 * @property {number} [maxPlayers]
 * @property {boolean} [public] Whether it is listed and matched.
 * @property {boolean} [lateJoins] Whether it is still matched after the start.
 * @property {Properties} [properties] Lists show these.
 * @property {number} [hostTimeout] The milliseconds for which a blocked host keeps the role.
 */
/**
 * @typedef {object} ListOptions
 * @property {string} game
 * @property {string} [version]
 * @property {Filter} [match]
 * @property {boolean} [all] Whether to list the rooms that cannot be joined now too.
 * @property {number} [limit] The most rooms on a page.
 * @property {string} [cursor] The `next` of the page before.
 */
/**
 * @typedef {Options & Partial<Entry & NewRoom & ListOptions> &
 *   {code?: string, credentials?: Credentials}} AnyOptions
 */

/** @typedef {[description: string, test: (value: any) => boolean]} Kind */

/** @type {Kind} */
export const TEXT = ["a string", (it) => typeof it === "string"];
/** @type {Kind} */
export const FLAG = ["true or false", (it) => typeof it === "boolean"];
/** @type {Kind} */
export const OBJECT = [
  "a plain object",
  (it) => Object.prototype.toString.call(it) === "[object Object]",
];
/** @type {Kind} */
export const TEXTS = ["an array of strings", (it) => Array.isArray(it) && it.every(TEXT[1])];
/** @type {(least: number, most: number) => Kind} */
export const integer = (least, most) => [
  `a whole number from ${least} to ${most}`,
  (it) => Number.isInteger(it) && it >= least && it <= most,
];

/** @param {unknown} value */
function isAddress(value) {
  if (typeof value !== "string" && !(value instanceof URL)) return false;
  try {
    return /^https?:/.test(routeUrl(value, ""));
  } catch {
    return false;
  }
}

/** @type {Kind} */
export const SERVER = ["an address such as https://play.example.com", isAddress];

/**
 * Games pass one object to several calls, so each call takes the options of all.
 * @type {Record<keyof AnyOptions, Kind>}
 */
export const ROOM_OPTIONS = {
  server: SERVER,
  appId: TEXT,
  connectToken: ["a function that gives a token", (it) => typeof it === "function"],
  direct: FLAG,
  topologies: [
    'an array of "mesh" and "host"',
    (it) => Array.isArray(it) && it.every((shape) => shape === "mesh" || shape === "host"),
  ],
  rtc: OBJECT,
  game: TEXT,
  name: TEXT,
  version: TEXT,
  identity: TEXT,
  password: TEXT,
  playerProperties: OBJECT,
  party: ["an id and a size", (it) => TEXT[1](it.id) && integer(1, 255)[1](it.size)],
  maxPlayers: integer(0, 255),
  public: FLAG,
  lateJoins: FLAG,
  properties: OBJECT,
  hostTimeout: integer(0, 2 ** 32 - 1),
  match: OBJECT,
  all: FLAG,
  limit: integer(1, 100),
  cursor: TEXT,
  code: TEXT,
  credentials: [
    "what room.credentials was",
    (it) => [it.app_id, it.player_id, it.room_id, it.auth_token].every(TEXT[1]),
  ],
};

/** @param {string} message */
export const invalid = (message) => new LanternfishError("INVALID_OPTION", message);

/**
 * Throws unless a value is of its kind.
 * @template T
 * @param {string} name
 * @param {T} value
 * @param {Kind} kind
 */
export function checkValue(name, value, [description, test]) {
  if (value == null || !test(value)) throw invalid(`${name} must be ${description}`);
  return value;
}

/**
 * A copy of the options without those that are null or undefined. It throws if one is unknown,
 * missing or of the wrong kind.
 * @template {object} T
 * @param {T} options
 * @param {Record<string, Kind>} kinds
 * @param {string[]} required
 * @returns {T}
 */
export function checkOptions(options, kinds, required = []) {
  checkValue("the options", options, OBJECT);
  /** @type {any} */
  const given = {};
  for (const [name, value] of Object.entries(options)) {
    if (!Object.hasOwn(kinds, name)) {
      throw invalid(`there is no option ${name}; there are ${Object.keys(kinds).join(", ")}`);
    }
    if (value != null) given[name] = checkValue(name, value, kinds[name]);
  }
  const missing = required.find((name) => !(name in given));
  if (missing) throw invalid(`the option ${missing} is missing`);
  return given;
}
