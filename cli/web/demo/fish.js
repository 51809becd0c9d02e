// One player's fish, and how it moves.

/** @import { Player } from "../client/lanternfish.js" */
/** @import { Point } from "./sea.js" */

const SPEED = 420;

/**
 * A player's number is the same for everyone and never changes, so neither does its colour. Steps
 * of the golden angle keep the colours far apart.
 * @param {Player} player
 */
export const hueOf = (player) => Math.round(273 + player.number * 137.5) % 360;

export class Fish {
  heading = 0;
  /** @type {Point[]} */
  trail = [];
  ateAt = Number.NEGATIVE_INFINITY;

  /**
   * @param {Player} player
   * @param {Point} place
   */
  constructor(player, place) {
    this.player = player;
    this.hue = hueOf(player);
    this.x = place.x;
    this.y = place.y;
    this.target = place;
  }

  /**
   * Moves toward the target: one's own fish at a swimming pace, the others as fast as their news.
   * @param {number} seconds
   * @param {boolean} isMine
   */
  swim(seconds, isMine) {
    const [dx, dy] = [this.target.x - this.x, this.target.y - this.y];
    const distance = Math.hypot(dx, dy);
    if (distance < 3) return void this.trail.shift();
    const eased = distance * (1 - Math.exp(-seconds * (isMine ? 5 : 14)));
    const stride = isMine ? Math.min(eased, SPEED * seconds) : eased;
    const turn = Math.atan2(dy, dx) - this.heading;
    this.heading += Math.atan2(Math.sin(turn), Math.cos(turn)) * (1 - Math.exp(-seconds * 12));
    this.x += (dx / distance) * stride;
    this.y += (dy / distance) * stride;
    this.trail = [...this.trail.slice(-45), { x: this.x, y: this.y }];
  }
}
