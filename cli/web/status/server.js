// Requests to the server, and the types of its report. Times are in milliseconds.

/** @typedef {{round_trip: number | null, silent_for: number, drops: number}} Path */
/** @typedef {Path & {id: number, address: string, transport: string, last_drop: string | null}} Seat */
/**
 * @typedef {object} Player
 * @property {string} id
 * @property {string} name
 * @property {string} user
 * @property {string} address
 * @property {boolean} is_host
 * @property {boolean} is_away
 * @property {boolean} is_member
 * @property {number} missed
 * @property {(Path & {is_behind: boolean, links_work: boolean | null}) | null} connection
 * @property {Seat | null} seat
 */
/**
 * @typedef {{id: string, game: string, code: string, max_players: number, plan: string | null,
 *   is_locked: boolean, has_password: boolean, spectators: number, players: Player[]}} Room
 */
/** @typedef {{id: number, waiting: number, seats: Seat[]}} Session */
/** @typedef {{at: number, seconds: number, rises: [[string, string], number][]}} Sample */
/**
 * @typedef {{kind: string, reason: string | null, text: string | null, address: string | null,
 *   place: string | null, name: string | null, count: number, first: number, last: number}} Problem
 */
/**
 * @typedef {object} Report
 * @property {string} version
 * @property {number} now
 * @property {number} started
 * @property {number} workers
 * @property {boolean} has_api
 * @property {boolean} has_api_token
 * @property {Record<string, [number, number] | null>} limits What is used, and what may be.
 * @property {{name: string, samples: [[string, string][], number][]}[]} metrics
 * @property {Sample[]} history
 * @property {Problem[]} problems
 * @property {Room[]} rooms
 * @property {Session[]} sessions
 * @property {string | null} [next]
 * @property {string} [list_error]
 */

/** @type {(path: string, options?: RequestInit, token?: string) => Promise<Response>} */
export function request(path, options = {}, token = sessionStorage.token ?? "") {
  // A header is bytes, so the token goes as its UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token));
  const headers = { authorization: `Bearer ${bytes}` };
  return fetch(path, { signal: AbortSignal.timeout(5000), ...options, headers });
}

/**
 * A metric's sums, by the values of one of its labels.
 * @type {(report: Report, name: string, label?: string) => Map<string, number>}
 */
export function totals({ metrics }, name, label) {
  const sums = new Map();
  for (const [pairs, value] of metrics.find((metric) => metric.name === name)?.samples ?? []) {
    const key = pairs.find(([it]) => it === label)?.[1] ?? "";
    sums.set(key, (sums.get(key) ?? 0) + value);
  }
  return sums;
}
