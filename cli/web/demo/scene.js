// Draws the sea.

import { HEIGHT, WIDTH } from "./sea.js";

/** @import { Fish } from "./fish.js" */
/** @import { Game } from "./game.js" */
/** @import { Point } from "./sea.js" */

const TURN = 2 * Math.PI;
const MOTE_HUE = 46;
/** On a small screen, fish and motes shrink no further than this. */
const SMALLEST = 0.55;
const BODY = new Path2D(
  "M42 2C37-19 8-24-14-14-24-10-32-5-39-4V4C-30 6-22 12-10 16 12 23 37 17 42 2Z",
);
const FINS = new Path2D("M8-18Q-4-36-20-29-14-22-15-13ZM-6 16Q-14 28-25 24-21 17-21 11Z");
const TAIL = new Path2D("M2-4Q-10-8-27-22-20-6-15 0-20 6-27 22-10 8 2 4Z");
const GILL_AND_MOUTH = new Path2D("M15-11Q8 1 16 12M41 4Q35 9 28 8");

/**
 * A number from 0 to 1 that is always the same for one seed.
 * @param {number} seed
 */
function scatter(seed) {
  return Math.abs(Math.sin(seed * 127.1) * 43758.5453) % 1;
}

/**
 * Scales the backdrop to cover the canvas, with the seabed at the bottom.
 * @param {CanvasRenderingContext2D} pen
 */
function cover(pen) {
  const { width, height } = pen.canvas;
  const scale = Math.max(width / WIDTH, height / HEIGHT);
  pen.setTransform(scale, 0, 0, scale, (width - WIDTH * scale) / 2, height - HEIGHT * scale);
}

/**
 * Paints the water and its rays of light, which are too costly to paint for each frame.
 * @param {HTMLCanvasElement} canvas
 */
function paintWater(canvas) {
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { alpha: false }));
  /** @type {(depth: number, ...colours: string[]) => CanvasGradient} */
  const fade = (depth, ...colours) => {
    const gradient = pen.createLinearGradient(0, 0, 0, depth);
    for (const [at, colour] of colours.entries()) gradient.addColorStop(at / 2, colour);
    return gradient;
  };
  cover(pen);
  pen.fillStyle = fade(HEIGHT, "#0b3a5c", "#061d38", "#04142a");
  pen.fillRect(0, 0, WIDTH, HEIGHT);
  pen.fillStyle = fade(720, "#8fdcff16", "#8fdcff06", "#8fdcff00");
  pen.filter = "blur(7px)";
  for (let ray = 1; ray <= 12; ray++) {
    const [x, width] = [250 + scatter(ray) * 1200, 20 + scatter(ray + 50) * 110];
    pen.fill(new Path2D(`M${x}-30h${width}L${x * 1.4 - 520 + width * 2} 720H${x * 1.4 - 520}Z`));
  }
}

export class Scene {
  #canvas;
  #pen;
  #field;
  #view = { scale: 1, left: 0, top: 0, isUpright: false };
  #water = document.createElement("canvas");
  #calm = matchMedia("(prefers-reduced-motion: reduce)");

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {HTMLElement} field The part of the page that the game is fitted into.
   */
  constructor(canvas, field) {
    this.#field = field;
    this.#canvas = canvas;
    this.#pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { alpha: false }));
  }

  /**
   * Where in the sea a point of the screen is.
   * @param {Point} point
   */
  toSea({ x, y }) {
    const { scale, left, top } = this.#view;
    return this.turn({ x: (x - left) / scale, y: (y - top) / scale });
  }

  /** @param {Point} point */
  toScreen(point) {
    const [{ scale, left, top }, { x, y }] = [this.#view, this.turn(point)];
    return { x: left + x * scale, y: top + y * scale };
  }

  /**
   * On an upright screen the sea's long side runs down it, so the two axes change places.
   * @param {Point} point
   */
  turn({ x, y }) {
    return this.#view.isUpright ? { x: y, y: x } : { x, y };
  }

  /**
   * @param {Game | undefined} game
   * @param {number} now In milliseconds.
   */
  draw(game, now) {
    const pen = this.#pen;
    const seconds = this.#calm.matches ? 0 : now / 1000;
    const [width, height] = [innerWidth, innerHeight].map((it) =>
      Math.round(it * devicePixelRatio),
    );
    if (width * height === 0) return;
    if (this.#water.width !== width || this.#water.height !== height) {
      Object.assign(this.#canvas, { width, height });
      paintWater(Object.assign(this.#water, { width, height }));
    }
    pen.resetTransform();
    pen.drawImage(this.#water, 0, 0);
    cover(pen);
    this.#snow(seconds);
    this.#seabed(seconds);
    if (!game) return;
    this.#fit();
    for (const [id, x, y] of game.motes) {
      const pulse = Math.sin(seconds * 2 + id);
      this.#moveTo({ x, y });
      this.#glow(0, pulse * 3, 46 + pulse * 8, MOTE_HUE, 0.5);
      this.#disc(0, pulse * 3, 4.5, "#fff6d8");
    }
    for (const fish of game.fish) this.#fish(fish, seconds, now);
  }

  #fit() {
    const field = this.#field.getBoundingClientRect();
    const isUpright = field.height > field.width;
    const [width, height] = isUpright ? [HEIGHT, WIDTH] : [WIDTH, HEIGHT];
    const scale = Math.min(field.width / width, field.height / height);
    const left = field.left + (field.width - width * scale) / 2;
    const top = field.top + (field.height - height * scale) / 2;
    this.#view = { scale, left, top, isUpright };
  }

  /**
   * Puts the pen's origin at a point of the sea.
   * @param {Point} point
   */
  #moveTo(point) {
    const { x, y } = this.toScreen(point);
    const size = Math.max(this.#view.scale, SMALLEST) * devicePixelRatio;
    this.#pen.setTransform(size, 0, 0, size, x * devicePixelRatio, y * devicePixelRatio);
  }

  /** @param {number} seconds */
  #snow(seconds) {
    for (let flake = 1; flake <= 130; flake++) {
      const nearness = scatter(flake + 0.3);
      const x = scatter(flake) * WIDTH + Math.sin(seconds / 3 + flake) * 12;
      const y = (scatter(flake + 0.7) * HEIGHT + seconds * (4 + nearness * 12)) % HEIGHT;
      this.#disc(x, y, 0.6 + nearness * 1.3, `rgb(190 230 255 / ${0.08 + nearness * 0.25})`);
    }
  }

  /** @param {number} seconds */
  #seabed(seconds) {
    const pen = this.#pen;
    for (const [layer, colour] of ["#07233d", "#04152a", "#010812"].entries()) {
      /** @param {number} x */
      const ground = (x) =>
        790 + layer * 42 + Math.sin(x / 210 + layer * 2.4) * 26 + Math.sin(x / 67 + layer) * 7;
      pen.fillStyle = colour;
      pen.beginPath();
      pen.moveTo(0, HEIGHT);
      for (let x = 0; x <= WIDTH; x += 16) pen.lineTo(x, ground(x));
      pen.lineTo(WIDTH, HEIGHT);
      pen.fill();
      for (let stalk = layer * 20 + 1; stalk <= layer * 20 + 16; stalk++) {
        const x = scatter((stalk >> 2) + 9.5) * WIDTH + scatter(stalk) * 90;
        const [root, tall] = [ground(x) + 8, 60 + scatter(stalk + 0.5) * 150];
        const sway = Math.sin(seconds * 0.7 + stalk) * tall * 0.16;
        const bend = (/** @type {number} */ side) => `${x - sway + side} ${root - tall / 2}`;
        pen.fillStyle = colour;
        pen.fill(
          new Path2D(
            `M${x - 4} ${root}Q${bend(-8)} ${x + sway} ${root - tall}Q${bend(8)} ${x + 4} ${root}`,
          ),
        );
        this.#glow(x + sway, root - tall, 7 + layer * 3, 175, 0.2 + layer * 0.1);
      }
    }
  }

  /**
   * @param {Fish} fish
   * @param {number} seconds
   * @param {number} now
   */
  #fish(fish, seconds, now) {
    const [pen, { player, hue, trail, ateAt }] = [this.#pen, fish];
    pen.globalAlpha = player.isAway ? 0.35 : 1;
    for (const [index, spot] of trail.entries()) {
      const [life, drift] = [index / trail.length, scatter(spot.x + spot.y) - 0.5];
      const colour = `hsl(${hue} 100% 78% / ${life * 0.6})`;
      this.#moveTo(spot);
      this.#disc(0, drift * 44 * (1.2 - life), 1 + life * 2.2, colour);
    }
    this.#moveTo(fish);
    const flash = Math.max(0, 1 - (now - ateAt) / 600);
    this.#glow(0, 0, 210 + flash * 110, hue, 0.2 + flash * 0.2);
    pen.font = `600 ${this.#view.scale < SMALLEST ? 21 : 17}px system-ui, sans-serif`;
    pen.textAlign = "center";
    pen.fillStyle = `hsl(${hue} 90% 85%)`;
    const facing = this.turn({ x: Math.cos(fish.heading), y: Math.sin(fish.heading) });
    pen.fillText(player.name, 0, 64 + Math.abs(facing.y) * 34, 260);
    pen.rotate(Math.atan2(facing.y, facing.x));
    pen.scale(1.2, facing.x < 0 ? -1.2 : 1.2);
    this.#body(hue, Math.sin(seconds * 9 + hue));
    pen.globalAlpha = 1;
  }

  /**
   * A fish at the origin, facing right.
   * @param {number} hue
   * @param {number} beat From -1 to 1.
   */
  #body(hue, beat) {
    const pen = this.#pen;
    pen.fillStyle = pen.strokeStyle = `hsl(${hue} 85% 62% / 0.6)`;
    pen.fill(FINS);
    pen.save();
    pen.translate(-38, 0);
    pen.rotate(beat * 0.25);
    pen.fill(TAIL);
    pen.restore();
    pen.lineWidth = 1.6;
    pen.stroke(new Path2D(`M22-16Q34-48 56 ${-30 + beat}`));
    const skin = pen.createLinearGradient(0, -22, 0, 20);
    skin.addColorStop(0, `hsl(${hue} 80% 58%)`);
    skin.addColorStop(1, `hsl(${hue + 20} 70% 15%)`);
    pen.fillStyle = skin;
    pen.fill(BODY);
    pen.strokeStyle = "#02091470";
    pen.stroke(GILL_AND_MOUTH);
    this.#disc(27, -4, 6.4, "#e8fbff");
    this.#disc(28, -4, 4.4, "#020914");
    this.#disc(29.5, -5.6, 1.4, "#fff");
    for (let light = 0; light < 6; light++) {
      const [x, y] = [8 - light * 7.5, 12 - light ** 2 * 0.4];
      this.#glow(x, y, 7, hue, 0.8);
      this.#disc(x, y, 1.4, "#fff");
    }
    this.#glow(56, -29 + beat, 44, hue, 0.75);
    this.#disc(56, -29 + beat, 4.2, "#fff");
  }

  /** @type {(x: number, y: number, radius: number, hue: number, strength: number) => void} */
  #glow(x, y, radius, hue, strength) {
    const light = this.#pen.createRadialGradient(x, y, 0, x, y, radius);
    for (const at of [0, 0.15, 0.35, 0.65, 1]) {
      light.addColorStop(at, `hsl(${hue} 100% 62% / ${strength * (1 - at) ** 3})`);
    }
    this.#pen.globalCompositeOperation = "lighter";
    this.#disc(x, y, radius, light);
    this.#pen.globalCompositeOperation = "source-over";
  }

  /** @type {(x: number, y: number, radius: number, fill: string | CanvasGradient) => void} */
  #disc(x, y, radius, fill) {
    this.#pen.fillStyle = fill;
    this.#pen.beginPath();
    this.#pen.arc(x, y, radius, 0, TURN);
    this.#pen.fill();
  }
}
