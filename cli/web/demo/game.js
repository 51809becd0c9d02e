// The rules. Each player steers its own fish; the host decides who ate what, and runs the rounds.

import { Fish } from "./fish.js";
import { roundOf } from "./round.js";
import { emptySea, inside, isSea, restock, somewhere } from "./sea.js";

/** @import { GameRoom, Player } from "../client/lanternfish.js" */

const REACH = 40;
// Only the newest position and the newest sea matter, so each has a channel that drops late ones.
const SWIM = { latest: true, channel: 1 };
const SEA = { latest: true, channel: 2 };

export class Game {
  /** @type {(from: Player, text: string) => void} */
  onSay = () => {};
  #room;
  #sea = emptySea();
  /** @type {Map<Player, Fish>} */
  #fish = new Map();
  /** @type {Map<number, number>} When each mote was claimed, until the host has answered. */
  #claims = new Map();
  /** @type {Promise<void> | undefined} A start or an end that the server has yet to answer. */
  #request;

  /** @param {GameRoom} room */
  constructor(room) {
    this.#room = room;
    this.mine = this.#fishOf(room.me, somewhere());
    room.on("message", ({ from, text }) => this.#receive(from, text));
    room.on("leave", (player) => this.#fish.delete(player));
    // An heir goes on from the last host's sea. It may have inherited one on entering.
    room.on("checkpoint", (sea) => this.#takeSea(sea));
    this.#takeSea(room.checkpoint);
    const timers = [
      setInterval(() => this.#sendPosition(), 50),
      setInterval(() => room.isHost && this.#host(), 250),
    ];
    room.on("close", () => timers.forEach(clearInterval));
  }

  get fish() {
    return [...this.#fish.values()];
  }

  get motes() {
    return this.#sea.motes.filter(([id]) => !this.#claims.has(id));
  }

  /** @param {Player} player */
  scoreOf(player) {
    return (this.#sea.match === this.#room.matches && this.#sea.scores[player.id]) || 0;
  }

  /** @param {string} text */
  say(text) {
    this.#room.send(this.#room.players, JSON.stringify({ t: "say", text }));
  }

  /** @param {number} seconds Since the last step. */
  step(seconds) {
    for (const fish of this.#fish.values()) fish.swim(seconds, fish === this.mine);
    const now = performance.now();
    // A claim dies with a host that leaves, so an old one may be made again.
    for (const [id, at] of this.#claims) if (now - at > 2000) this.#claims.delete(id);
    for (const [id, x, y] of this.motes) {
      if (Math.hypot(x - this.mine.x, y - this.mine.y) > REACH) continue;
      this.#claims.set(id, now);
      this.mine.ateAt = now;
      // The host may be this player, and gets the message like any other.
      this.#room.send(this.#room.host, JSON.stringify({ t: "eat", id }));
    }
  }

  #sendPosition() {
    const [x, y] = [this.mine.x, this.mine.y].map(Math.round);
    this.#room.broadcast(JSON.stringify({ t: "swim", x, y }), SWIM);
  }

  /** @type {(player: Player, place: {x: number, y: number}) => Fish} */
  #fishOf(player, place) {
    const fish = this.#fish.get(player) ?? new Fish(player, place);
    this.#fish.set(player, fish);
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
      this.#fishOf(from, inside({ x, y })).target = inside({ x, y });
    } else if (t === "sea" && from === this.#room.host) this.#takeSea(message);
    else if (t === "eat" && this.#room.isHost) this.#feed(from, message.id);
    else if (t === "say" && typeof message.text === "string") this.onSay(from, message.text);
  }

  /** @param {unknown} sea */
  #takeSea(sea) {
    if (isSea(sea)) this.#sea = sea;
  }

  /** The host's duties. They follow from the room's state alone, so an heir can take over at any time. */
  #host() {
    const room = this.#room;
    if (this.#sea.match !== room.matches || this.#sea.motes.length === 0) this.#save();
    room.broadcast(JSON.stringify(this.#sea), SEA);

    const { phase } = roundOf(room);
    const allAreReady = room.players.every((player) => player.isReady || player.isAway);
    if (phase === "lobby" && allAreReady) this.#askOnce(() => room.start({ force: true }));
    if (phase === "over") this.#askOnce(() => room.end());
  }

  /** @param {() => Promise<void>} ask If it is refused, a later turn asks again. */
  async #askOnce(ask) {
    if (this.#request) return;
    this.#request = ask().catch(() => {});
    await this.#request;
    this.#request = undefined;
  }

  /** @type {(player: Player, mote: unknown) => void} */
  #feed(player, mote) {
    const { motes, scores } = this.#sea;
    const index = motes.findIndex(([id]) => id === mote);
    if (index < 0) return;
    motes.splice(index, 1);
    if (roundOf(this.#room).phase === "playing") scores[player.id] = this.scoreOf(player) + 1;
    this.#save();
    this.#room.broadcast(JSON.stringify(this.#sea), SEA);
  }

  #save() {
    const match = this.#room.matches;
    if (this.#sea.match !== match) Object.assign(this.#sea, { match, scores: {} });
    restock(this.#sea);
    this.#room.saveCheckpoint(this.#sea);
  }
}
