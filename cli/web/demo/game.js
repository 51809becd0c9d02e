// The rules. Each player steers its own fish; the host decides who ate what.

/** @import { GameRoom, Player } from "../client/lanternfish.js" */

export const WIDTH = 1600;
export const HEIGHT = 900;
const MOTES = 14;
const REACH = 40;
const SPEED = 420;
const HUES = [188, 322, 140, 24, 262, 214, 354, 84];

/** @typedef {{x: number, y: number}} Point */
/** @typedef {{motes: number[][], scores: Record<string, number>, next: number}} Sea */
/**
 * @typedef {Point & {target: Point, heading: number, hue: number, name: string, trail: Point[],
 *   ateAt: number}} Fish
 */

/** @type {(low: number, value: number, high: number) => number} */
export const clamp = (low, value, high) => Math.min(Math.max(low, value), high);
/** A place clear of the page's panels and the seabed. */
const somewhere = () => ({
  x: Math.round(80 + Math.random() * (WIDTH - 160)),
  y: Math.round(200 + Math.random() * (HEIGHT - 370)),
});

export class Game {
  /** @type {Map<string, Fish>} By player id. */
  shoal = new Map();
  /** @type {(from: Player, text: string) => void} */
  onSay = () => {};
  #room;
  /** @type {Sea} */
  #sea = { motes: [], scores: {}, next: 0 };
  /** @type {Map<number, number>} When each mote was claimed, until the host has answered. */
  #claims = new Map();

  /** @param {GameRoom} room */
  constructor(room) {
    this.#room = room;
    this.mine = this.#fishOf(room.me);
    room.on("message", ({ from, text }) => this.#receive(from, text));
    room.on("leave", (player) => this.shoal.delete(player.id));
    room.on("checkpoint", (sea) => this.#takeSea(sea));
    room.on("host", () => this.#restock());
    const timers = [
      setInterval(() => this.#spread({ t: "swim", x: this.mine.x, y: this.mine.y }), 50),
      setInterval(() => room.isHost && this.#spread({ t: "sea", ...this.#sea }), 250),
    ];
    room.on("close", () => timers.forEach(clearInterval));
    this.#takeSea(room.checkpoint);
    this.#restock();
  }

  get motes() {
    return this.#sea.motes.filter(([id]) => !this.#claims.has(id));
  }

  /** @param {Player} player */
  scoreOf(player) {
    return Number(this.#sea.scores[player.id]) || 0;
  }

  /**
   * Colours go by the order of ids, which everyone sees alike.
   * @param {Player} player
   */
  hueOf(player) {
    return HUES[this.#room.players.filter(({ id }) => id < player.id).length % HUES.length];
  }

  /** @param {string} text */
  say(text) {
    this.#room.broadcast(JSON.stringify({ t: "say", text }));
    this.onSay(this.#room.me, text);
  }

  /** @param {number} seconds Since the last step. */
  step(seconds) {
    for (const player of this.#room.players) {
      const fish = this.shoal.get(player.id);
      if (fish) swim(Object.assign(fish, { hue: this.hueOf(player) }), seconds, fish === this.mine);
    }
    const now = performance.now();
    // A claim dies with a host that leaves, so an old one may be made again.
    for (const [id, at] of this.#claims) if (now - at > 2000) this.#claims.delete(id);
    for (const [id, x, y] of this.motes) {
      if (Math.hypot(x - this.mine.x, y - this.mine.y) > REACH) continue;
      this.#claims.set(id, now);
      this.mine.ateAt = now;
      this.#room.send(this.#room.host, JSON.stringify({ t: "eat", id }));
    }
  }

  /** @param {object} message */
  #spread(message) {
    this.#room.broadcast(JSON.stringify(message), { reliable: false });
  }

  /** @param {Player} player */
  #fishOf(player, place = somewhere()) {
    const fresh = {
      ...place,
      target: place,
      heading: 0,
      hue: 0,
      name: player.name,
      trail: [],
      ateAt: -Infinity,
    };
    const fish = this.shoal.get(player.id) ?? fresh;
    this.shoal.set(player.id, fish);
    return fish;
  }

  /** @type {(from: Player, text: string) => void} */
  #receive(from, text) {
    let message;
    try {
      message = JSON.parse(text) ?? {};
    } catch {
      return;
    }
    const { t, x, y } = message;
    if (t === "swim" && Number.isFinite(x) && Number.isFinite(y)) {
      const place = { x: clamp(0, x, WIDTH), y: clamp(0, y, HEIGHT) };
      this.#fishOf(from, place).target = place;
    } else if (t === "sea" && from === this.#room.host) this.#takeSea(message);
    else if (t === "eat" && this.#room.isHost) this.#feed(from, message.id);
    else if (t === "say") this.onSay(from, String(message.text).slice(0, 80));
  }

  /** @param {any} sea Another player's word. */
  #takeSea(sea) {
    if (!Array.isArray(sea?.motes) || !sea.scores || !Number.isInteger(sea.next)) return;
    /** @param {unknown} mote */
    const isMote = (mote) =>
      Array.isArray(mote) && mote.length === 3 && mote.every(Number.isFinite);
    this.#sea = {
      motes: sea.motes.filter(isMote).slice(0, MOTES),
      scores: sea.scores,
      next: sea.next,
    };
  }

  /** @type {(player: Player, mote: unknown) => void} */
  #feed(player, mote) {
    const index = this.#sea.motes.findIndex(([id]) => id === mote);
    if (index < 0) return;
    this.#sea.motes.splice(index, 1);
    // Only those present keep a score, so that the sea always fits one datagram.
    const score = (/** @type {Player} */ it) => [it.id, this.scoreOf(it) + Number(it === player)];
    this.#sea.scores = Object.fromEntries(this.#room.players.map(score));
    this.#restock();
  }

  #restock() {
    if (!this.#room.isHost) return;
    const sea = this.#sea;
    while (sea.motes.length < MOTES) sea.motes.push([sea.next++, ...Object.values(somewhere())]);
    this.#room.saveCheckpoint({ t: "sea", ...sea });
    this.#spread({ t: "sea", ...sea });
  }
}

/**
 * Moves a fish toward its target: one's own at a swimming pace, the others as fast as news of them.
 * @type {(fish: Fish, seconds: number, isMine: boolean) => void}
 */
function swim(fish, seconds, isMine) {
  const [dx, dy] = [fish.target.x - fish.x, fish.target.y - fish.y];
  const distance = Math.hypot(dx, dy);
  if (distance < 3) return void fish.trail.shift();
  const eased = distance * (1 - Math.exp(-seconds * (isMine ? 5 : 14)));
  const stride = isMine ? Math.min(eased, SPEED * seconds) : eased;
  const turn = Math.atan2(dy, dx) - fish.heading;
  fish.heading += Math.atan2(Math.sin(turn), Math.cos(turn)) * (1 - Math.exp(-seconds * 12));
  fish.x += (dx / distance) * stride;
  fish.y += (dy / distance) * stride;
  fish.trail = [...fish.trail.slice(-45), { x: fish.x, y: fish.y }];
}
