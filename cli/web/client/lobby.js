// What the server says of a room and its players, and the events that its changes make.

/** @import { Emit } from "./events.js" */
/** @import { Properties } from "./options.js" */
/** @import { Player } from "./roster.js" */

/**
 * @typedef {object} RoomInfo
 * @property {boolean} public
 * @property {boolean} locked
 * @property {boolean} late_joins
 * @property {string[]} listed
 * @property {number} matches
 * @property {number} [started_at_us]
 */
/** @typedef {{player_id: string, user: string, properties: Properties}} MemberInfo */
/**
 * @typedef {object} LobbyOwner
 * @property {Emit} emit
 * @property {() => Player[]} players
 */

/** @type {(one: unknown, other: unknown) => boolean} */
const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/**
 * The write that turns one set of properties into another.
 * @type {(before: Properties, after: Properties) => Properties}
 */
function difference(before, after) {
  const removed = Object.keys(before).filter((key) => !Object.hasOwn(after, key));
  const changed = Object.entries(after).filter(
    ([key, value]) => !Object.hasOwn(before, key) || !isSame(before[key], value),
  );
  return Object.fromEntries([...removed.map((key) => [key, null]), ...changed]);
}

/**
 * A new object, made so that a key such as `__proto__` is a key like any other.
 * @type {(properties: Properties, changes: Properties) => Properties}
 */
function apply(properties, changes) {
  const entries = Object.entries({ ...properties, ...changes });
  return Object.freeze(Object.fromEntries(entries.filter(([, value]) => value !== null)));
}

export class Lobby {
  code = "";
  maxPlayers = 0;
  /** @type {Properties} */
  properties = {};
  /** @type {RoomInfo} */
  info = { public: false, locked: false, late_joins: false, listed: [], matches: 0 };
  #owner;
  /** @type {Map<string, string>} By player id. */
  #names = new Map();
  /** @type {Map<string, MemberInfo>} Those whom the next roster adds. */
  #newcomers = new Map();
  /** @type {string[]} */
  #ready = [];

  /** @param {LobbyOwner} owner */
  constructor(owner) {
    this.#owner = owner;
  }

  /** @type {Record<string, (data: any) => void>} */
  handlers = {
    PlayerJoined: ({ player }) => this.#names.set(player.id, player.name),
    PlayerReconnected: ({ player }) => player && this.#names.set(player.id, player.name),
    PlayerLeft: ({ player_id }) => this.#names.delete(player_id),
    LobbyStateChanged: ({ ready_players }) => this.#setReady(ready_players),
    MemberInfo: (member) => this.#takeMember(member),
    RoomInfo: (info) => {
      // The server says next that nobody is ready, but a listener for `end` must see it already.
      if (this.info.started_at_us !== undefined && info.started_at_us === undefined) {
        for (const player of this.#owner.players()) player.isReady = false;
      }
      this.#takeInfo(info);
    },
    PropertiesChanged: ({ player_id, changes }) => {
      const player = this.#find(player_id);
      if (player || !player_id) this.#change(player, changes);
    },
    Lobby: ({ info, properties, members }) => {
      this.#change(undefined, difference(this.properties, properties));
      for (const member of members) this.#takeMember(member);
      this.#takeInfo(info);
    },
  };

  /**
   * @param {{player_id: string, max_players: number, ready_players: string[],
   *   current_players: {id: string, name: string}[]}} snapshot
   */
  takeSnapshot({ player_id, max_players, ready_players, current_players }) {
    this.maxPlayers = max_players;
    this.#names = new Map(current_players.map(({ id, name }) => [id, name]));
    Object.assign(this.#owner.players()[0], { id: player_id, name: this.#names.get(player_id) });
    if (!isSame(ready_players.toSorted(), this.#ready.toSorted())) this.#setReady(ready_players);
  }

  /** @param {string} code */
  setCode(code) {
    if (code !== this.code) this.#owner.emit("code", code);
    this.code = code;
  }

  /**
   * What is known of a member whom the roster has just added.
   * @param {string} id
   * @returns {Partial<Player>}
   */
  describe(id) {
    const { user = "", properties = {} } = this.#newcomers.get(id) ?? {};
    this.#newcomers.delete(id);
    const [name, isReady] = [this.#names.get(id) ?? "", this.#ready.includes(id)];
    return { name, isReady, user, properties: apply({}, properties) };
  }

  /** @param {string | undefined} id */
  #find(id) {
    return this.#owner.players().find((player) => player.id === id);
  }

  /** @param {string[]} ids */
  #setReady(ids) {
    this.#ready = ids;
    for (const player of this.#owner.players()) player.isReady = ids.includes(player.id);
    this.#owner.emit("ready", [...ids]);
  }

  /** @param {MemberInfo} member */
  #takeMember(member) {
    const player = this.#find(member.player_id);
    if (!player) return void this.#newcomers.set(member.player_id, member);
    player.user = member.user;
    this.#change(player, difference(player.properties, member.properties));
  }

  /** @type {(player: Player | undefined, changes: Properties) => void} */
  #change(player, changes) {
    if (Object.keys(changes).length === 0) return;
    const target = player ?? this;
    target.properties = apply(target.properties, changes);
    this.#owner.emit("properties", { player, changes });
  }

  /**
   * After an outage, this may hold an end and a start at once.
   * @param {RoomInfo} info
   */
  #takeInfo(info) {
    const before = this.info;
    const [wasRunning, isRunning] = [before, info].map((it) => it.started_at_us !== undefined);
    const isNewMatch = info.matches !== before.matches;
    this.info = info;
    /** @param {RoomInfo} it */
    const options = (it) => [it.public, it.locked, it.late_joins, it.listed];
    if (!isSame(options(before), options(info))) this.#owner.emit("options", undefined);
    if (wasRunning && (isNewMatch || !isRunning)) this.#owner.emit("end", undefined);
    if (isRunning && isNewMatch) this.#owner.emit("start", undefined);
  }
}
