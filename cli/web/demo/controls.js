// Steering with the pointer, a finger or the arrow keys.

import { byId } from "../dom.js";
import { inside } from "./sea.js";

/** @import { Fish } from "./fish.js" */
/** @import { Scene } from "./scene.js" */
/** @import { Point } from "./sea.js" */

/** How far ahead of the fish a held key puts its target. */
const LEAD = 90;

export class Controls {
  #scene;
  /** @type {Set<string>} */
  #pressed = new Set();
  /** @type {Point | undefined} Where the pointer has gone since the last frame. */
  #pointer;

  /** @param {Scene} scene */
  constructor(scene) {
    this.#scene = scene;
    const canvas = byId("sea", HTMLCanvasElement);
    canvas.onpointermove = canvas.onpointerdown = ({ clientX: x, clientY: y }) => {
      this.#pointer = { x, y };
    };
    addEventListener("keydown", ({ key }) => this.#pressed.add(key));
    addEventListener("keyup", ({ key }) => this.#pressed.delete(key));
    addEventListener("blur", () => this.#pressed.clear());
  }

  /** @param {Fish} fish */
  steer(fish) {
    /** @param {string} arrow */
    const held = (arrow) => (this.#pressed.has(`Arrow${arrow}`) ? LEAD : 0);
    const push = this.#scene.turn({
      x: held("Right") - held("Left"),
      y: held("Down") - held("Up"),
    });
    if (push.x || push.y) fish.target = inside({ x: fish.x + push.x, y: fish.y + push.y });
    else if (this.#pointer) fish.target = inside(this.#scene.toSea(this.#pointer));
    this.#pointer = undefined;
  }
}
