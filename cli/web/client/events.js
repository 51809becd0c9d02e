// The events of a room, and the queue that they wait in.

/** @import { Body, LanternfishError } from "./basics.js" */
/** @import { Properties } from "./options.js" */
/** @import { Player } from "./roster.js" */
/** @import { Envelope } from "./signaling.js" */

/**
 * @typedef {object} RoomEvents
 * @property {Body & {from: Player, reliable: boolean, channel: number}} message
 * @property {Player} join
 * @property {Player} leave
 * @property {Player} away A player is not responding. It keeps its seat, and messages wait for it.
 * @property {Player} back
 * @property {Player} host The host has changed.
 * @property {boolean} hosting `isHost` has changed.
 * @property {unknown} checkpoint This player is about to be the host, and this was saved last.
 * @property {Player} path The path to a player has changed.
 * @property {Player} gap Reliable messages from a player were lost for good.
 * @property {{player?: Player, changes: Properties}} properties The room's, or a player's.
 * @property {undefined} options `room.options` has changed.
 * @property {string} code The room has a new code.
 * @property {string[]} ready The ids of those who are ready.
 * @property {undefined} start
 * @property {undefined} end
 * @property {{from: string, data: unknown}} gamedata
 * @property {boolean} connection Whether the server is reached. The room resumes by itself.
 * @property {{deadline: number}} draining The server stops at that time, as `Date.now` counts.
 * @property {Envelope} server Every message of the rooms protocol.
 * @property {LanternfishError} error A request was refused. The room goes on.
 * @property {LanternfishError | undefined} close The room is over for this player.
 */
/** @typedef {<N extends keyof RoomEvents>(name: N, value: RoomEvents[N]) => void} Emit */
/**
 * @typedef {object} EventsOwner
 * @property {Emit} emit
 * @property {boolean} isHost
 * @property {boolean} isHostInDoubt Whether the server is about to say if this player is the host.
 */

/**
 * Listeners run once the change in hand is complete, so that they see a consistent room. While it
 * is in doubt whether this player is the host, events wait: a host that wakes from a pause then
 * handles what came meanwhile as the host, or knows that it no longer is.
 */
export class EventQueue {
  #owner;
  /** @type {[keyof RoomEvents, any][]} */
  #queue = [];
  #isOpen = false;
  #isScheduled = false;
  #wasHost = false;

  /** @param {EventsOwner} owner */
  constructor(owner) {
    this.#owner = owner;
  }

  /** What happened before this is the room's first state, and no event. */
  open() {
    [this.#isOpen, this.#wasHost] = [true, this.#owner.isHost];
  }

  /** @type {Emit} */
  push = (name, value) => {
    if (this.#isOpen) this.#queue.push([name, value]);
    this.schedule();
  };

  /** Call when `isHost` or `isHostInDoubt` may have changed. */
  schedule() {
    if (this.#isScheduled || !this.#isOpen) return;
    this.#isScheduled = true;
    queueMicrotask(() => {
      this.#emitAll();
      this.#isScheduled = false;
    });
  }

  /** @param {LanternfishError} [error] */
  close(error) {
    this.push("close", error);
    this.#isOpen = false;
  }

  #emitAll() {
    // An heir hears of its checkpoint and its role before it is told to start hosting.
    const last = this.#queue.findLastIndex(([name]) => name === "host" || name === "checkpoint");
    let next = 0;
    for (;;) {
      const { isHost } = this.#owner;
      if (isHost !== this.#wasHost && (!isHost || next > last)) {
        this.#wasHost = isHost;
        this.#owner.emit("hosting", isHost);
      }
      if (next === this.#queue.length || this.#owner.isHostInDoubt) break;
      this.#owner.emit(...this.#queue[next++]);
    }
    this.#queue.splice(0, next);
  }
}
