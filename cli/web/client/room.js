// A room as a game sees it: players, messages, properties, a host and its checkpoint.

import { Emitter, LanternfishError, toBytes, toJson } from "./basics.js";
import { Member } from "./member.js";
import {
  checkOptions,
  checkValue,
  FLAG,
  integer,
  invalid,
  OBJECT,
  TEXT,
  TEXTS,
} from "./options.js";
import { MAX_RELIABLE, MAX_UNRELIABLE } from "./transport/transport.js";

/** @import { Data } from "./basics.js" */
/** @import { RoomEvents } from "./events.js" */
/** @import { Options, Properties } from "./options.js" */
/** @import { Player } from "./roster.js" */
/** @import { Envelope } from "./signaling.js" */

/**
 * @typedef {object} SendOptions
 * @property {boolean} [reliable] Once and in order. It is the default, unless `latest` is set.
 * @property {boolean} [latest] Unreliable, and never after a newer message on its channel.
 * @property {number} [channel] From 0 to 15. No channel holds up another.
 */
/**
 * @typedef {object} WriteOptions
 * @property {Properties} [expected] The values that keys must have now, with null for absent.
 */

const SEND_OPTIONS = { reliable: FLAG, latest: FLAG, channel: integer(0, 15) };
const ROOM_SETTINGS = { public: FLAG, locked: FLAG, lateJoins: FLAG, listed: TEXTS };

/** @param {Player | string} player */
function idOf(player) {
  const id = typeof player === "string" ? player : player?.id;
  if (/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/.test(id)) return id;
  throw new LanternfishError("UNKNOWN_PLAYER", `${id} is neither a player nor a player's id`);
}

/** @type {(changes: Properties, options: WriteOptions) => object} */
const propertyWrite = (changes, options) => ({
  changes: checkValue("the changes", changes, OBJECT),
  ...checkOptions(options, { expected: OBJECT }),
});

/** @param {string | null | undefined} text */
const optionalText = (text) => (text ? checkValue("the text", text, TEXT) : null);

/**
 * Each call that returns a promise is a request. It waits out an outage and takes effect once, and
 * the room shows its effect by the time that the promise resolves.
 * @extends {Emitter<RoomEvents>}
 */
export class Room extends Emitter {
  #member;

  /**
   * @param {Options & {version?: string}} options
   * @param {Envelope} first The message that asks for the seat.
   * @returns {Promise<Room>}
   */
  static enter(options, first) {
    return new Promise((resolve, reject) => {
      /** @type {Room} */
      const room = new Room(options, first, (error) => (error ? reject(error) : resolve(room)));
    });
  }

  /**
   * @private
   * @param {Options} options
   * @param {Envelope} first
   * @param {(error?: LanternfishError) => void} entered
   */
  constructor(options, first, entered) {
    super();
    this.#member = new Member(options, first, { emit: this.emit.bind(this), entered });
  }

  /** What others join with. */
  get code() {
    return this.#member.lobby.code;
  }

  get me() {
    return this.#member.roster.me;
  }

  /** The members, this one first. Those who are away are among them. */
  get players() {
    return this.#member.roster.players;
  }

  get maxPlayers() {
    return this.#member.lobby.maxPlayers;
  }

  /** The player that runs the game. */
  get host() {
    return this.#member.host;
  }

  /** Whether this player may act as the host now. It is never true for two players at once. */
  get isHost() {
    return this.#member.isHost;
  }

  /** The last checkpoint that this player saved or inherited. */
  get checkpoint() {
    return this.#member.checkpoints.latest;
  }

  get properties() {
    return this.#member.lobby.properties;
  }

  /** The room's settings, which `setOptions` changes. */
  get options() {
    const { info } = this.#member.lobby;
    const { locked, late_joins: lateJoins, listed } = info;
    return { public: info.public, locked, lateJoins, listed: [...listed] };
  }

  get isStarted() {
    return this.startedAt !== undefined;
  }

  /** While a match runs: when it started, by {@link time}. */
  get startedAt() {
    const { started_at_us } = this.#member.lobby.info;
    return started_at_us === undefined ? undefined : started_at_us / 1000;
  }

  /** How many matches have started in this room. */
  get matches() {
    return this.#member.lobby.info.matches;
  }

  /** Whether the server is reached. */
  get isConnected() {
    return this.#member.signaling.isAccepted;
  }

  /** The secret that `resumeRoom` takes. It may change at a `connection` event. */
  get credentials() {
    return this.#member.credentials;
  }

  /** The server's clock in milliseconds, which all players share. It never runs backwards. */
  time() {
    return this.#member.heartbeat.clock.now();
  }

  /**
   * Sends to one player or several, who may include this one. Those who have left are skipped.
   * @param {Player | string | (Player | string)[]} to Players, or their ids.
   * @param {Data} data
   * @param {SendOptions} options
   */
  send(to, data, options = {}) {
    this.#send([...new Set([to].flat().map(idOf))], data, options);
  }

  /**
   * Sends to every other player.
   * @param {Data} data
   * @param {SendOptions} options
   */
  broadcast(data, options = {}) {
    this.#send(undefined, data, options);
  }

  /** Sends at once what would otherwise go when the running script ends. */
  flush() {
    this.#member.roster.transport.flush();
  }

  /**
   * Sends JSON through the server to everyone else, spectators and plain rooms clients included.
   * @param {unknown} data
   */
  sendGameData(data) {
    this.request("GameData", { data: data ?? null });
  }

  /**
   * Sends any message of the rooms protocol. Answers come as `server` events.
   * @param {string} type
   * @param {unknown} [data]
   */
  request(type, data) {
    this.#checkOpen();
    this.#member.requests.send(type, data);
  }

  setReady(isReady = true) {
    return this.#ask(() => ({ SetReady: Boolean(isReady) }));
  }

  /**
   * Writes this player's properties. A null removes its key.
   * @param {Properties} changes
   * @param {WriteOptions} options
   */
  setPlayerProperties(changes, options = {}) {
    return this.#ask(() => ({ SetPlayerProperties: propertyWrite(changes, options) }));
  }

  /**
   * As the host, writes the room's properties. A null removes its key.
   * @param {Properties} changes
   * @param {WriteOptions} options
   */
  setProperties(changes, options = {}) {
    return this.#ask(() => ({ SetProperties: propertyWrite(changes, options) }));
  }

  /**
   * As the host, changes who finds the room and who may enter it.
   * @param {Partial<Room["options"]>} options `listed` names all the properties that lists show.
   */
  setOptions(options) {
    return this.#ask(() => {
      const { lateJoins, ...rest } = checkOptions(options, ROOM_SETTINGS);
      return { SetOptions: { ...rest, late_joins: lateJoins } };
    });
  }

  /** @param {string | null} password As the host, sets the room's password or removes it. */
  setPassword(password) {
    return this.#ask(() => ({ SetPassword: optionalText(password) }));
  }

  /** As the host, replaces the room's code. */
  regenerateCode() {
    return this.#ask(() => "RegenerateCode");
  }

  /**
   * As the host, starts a match.
   * @param {{force?: boolean}} options `force` does not wait for the unready.
   */
  start(options = {}) {
    return this.#ask(() => ({ Start: checkOptions(options, { force: FLAG }) }));
  }

  /** As the host, ends the match. Everyone is in the lobby again, and nobody is ready. */
  end() {
    return this.#ask(() => "End", { afterMessages: true });
  }

  /**
   * As the host, saves what the next host needs.
   * @param {unknown} state Any JSON.
   */
  saveCheckpoint(state) {
    const { checkpoints, requests, signaling, host, roster } = this.#member;
    return this.#report(() => {
      const json = toJson(state, signaling.limits.max_checkpoint_bytes);
      if (host === roster.me) checkpoints.saved(state, json);
      return requests.save(json);
    });
  }

  /**
   * As the host, removes a player.
   * @param {Player | string} player
   * @param {string} [reason] What that player is shown.
   */
  kick(player, reason) {
    const request = () => ({ Kick: { player_id: idOf(player), reason: optionalText(reason) } });
    return this.#ask(request, { afterMessages: true });
  }

  /**
   * As the host, removes a player and keeps its user out.
   * @param {Player | string} player
   * @param {string} [reason] What that player is shown.
   * @param {{address?: boolean}} options Whether to keep its address out too.
   */
  ban(player, reason, options = {}) {
    const request = () => {
      const { address } = checkOptions(options, { address: FLAG });
      return { Ban: { player_id: idOf(player), reason: optionalText(reason), address } };
    };
    return this.#ask(request, { afterMessages: true });
  }

  /** @param {Player | string} player As the host, lifts this player's ban. */
  unban(player) {
    return this.#ask(() => ({ Unban: { player_id: idOf(player) } }));
  }

  /** @param {Player | string} player As the host, hands the role to this player. */
  transferHost(player) {
    const request = () => ({ TransferHost: { player_id: idOf(player) } });
    return this.#ask(request, { afterMessages: true, givesUpRole: true });
  }

  /** Lets reliable messages and requests arrive, and then gives up the seat. */
  leave() {
    return this.#member.leave();
  }

  #checkOpen() {
    if (this.#member.isClosed) throw new LanternfishError("NOT_IN_ROOM", "this room is closed");
  }

  /** @type {(to: string[] | undefined, data: Data, options: SendOptions) => void} */
  #send(to, data, options) {
    this.#checkOpen();
    const { roster } = this.#member;
    const { latest = false, reliable = !latest, channel = 0 } = checkOptions(options, SEND_OPTIONS);
    if (latest && reliable) throw invalid("a message cannot be both reliable and latest");
    const bytes = toBytes(data, reliable ? MAX_RELIABLE : MAX_UNRELIABLE);
    const others = to?.filter((id) => id !== roster.me.id && !roster.hasLeft(id));
    if (others?.length !== 0) roster.transport.send(others, bytes, { reliable, latest, channel });
    if (to?.includes(roster.me.id)) {
      roster.deliver(roster.me.id, bytes.slice(), { reliable, channel });
    }
  }

  /** @param {() => unknown} request */
  #ask(request, { afterMessages = false, givesUpRole = false } = {}) {
    const member = this.#member;
    return this.#report(() =>
      member.requests.ask(request(), {
        after: afterMessages ? member.delivered() : undefined,
        beforeSending: givesUpRole ? () => member.heartbeat.giveUpLease() : undefined,
      }),
    );
  }

  /**
   * A refusal rejects the promise, and is also an `error` event for a game that awaits nothing.
   * @param {() => Promise<void>} makeRequest
   * @returns {Promise<void>}
   */
  #report(makeRequest) {
    const answer = new Promise((resolve) => {
      this.#checkOpen();
      resolve(makeRequest());
    }).catch((error) => {
      this.#member.events.push("error", error);
      // Otherwise, a rejection that the game ignores shows in the console.
      if (this.#member.isClosed || this.hasListeners("error")) answer.catch(() => {});
      throw error;
    });
    return answer;
  }
}
