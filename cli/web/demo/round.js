// A timed round. Every player works it out from the room's clock, so no message carries the time.

/** @import { GameRoom } from "../client/lanternfish.js" */

const COUNTDOWN_MS = 3000;
export const DEFAULT_SECONDS = 60;

/**
 * The length of a round, which the host sets as a property of the room.
 * @param {GameRoom} room
 */
export const secondsOf = (room) => Number(room.properties.seconds) || DEFAULT_SECONDS;

/**
 * Where the round stands, and the milliseconds until its next phase.
 * @param {GameRoom} room
 * @returns {{phase: "lobby" | "countdown" | "playing" | "over", left: number}}
 */
export function roundOf(room) {
  if (room.startedAt === undefined) return { phase: "lobby", left: 0 };
  const played = room.time() - room.startedAt - COUNTDOWN_MS;
  if (played < 0) return { phase: "countdown", left: -played };
  const left = secondsOf(room) * 1000 - played;
  return left > 0 ? { phase: "playing", left } : { phase: "over", left: 0 };
}
