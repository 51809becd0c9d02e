// A room as a game sees it: players, messages, a host and its checkpoint.

import { Body, Emitter, LanternfishError, toBytes } from "./basics.js";
import { EVERYONE, Type } from "./packet.js";
import { MAX_UNRELIABLE } from "./peer.js";
import { MAX_MESSAGE } from "./reliable.js";
import { Roster } from "./roster.js";
import { Seat } from "./seat.js";
import { Signaling } from "./signaling.js";

/** @import { Bytes, Data } from "./basics.js" */
/** @import { Peer, PeerOwner, Player } from "./peer.js" */
/** @import { Plan } from "./roster.js" */
/** @import { Envelope, Options, Way } from "./signaling.js" */

/**
 * @typedef {object} RoomEvents
 * @property {Body & {from: Player, reliable: boolean}} message
 * @property {Player} join A player has come, or come back.
 * @property {Player} leave A player has gone, perhaps for a moment.
 * @property {Player} host The host has changed.
 * @property {unknown} checkpoint This player is the new authority, and this was saved last.
 * @property {Player} path The path to a player has changed.
 * @property {Player} gap Reliable messages from a player were lost for good.
 * @property {string[]} ready The ids of those who are ready.
 * @property {undefined} start
 * @property {{from: string, data: unknown}} gamedata
 * @property {boolean} connection Whether the server is reached. The room resumes by itself.
 * @property {Envelope} server Every message of the rooms protocol.
 * @property {LanternfishError} error The server refused something. The room goes on.
 * @property {LanternfishError | undefined} close The room is over for this player.
 */

const FLUSH_MS = 2000;

/** @extends {Emitter<RoomEvents>} */
export class Room extends Emitter {
  /** What others join with. */
  code = "";
  /** @type {Player} */
  me = { id: "", name: "", path: "self", roundTrip: null };
  /** The player that runs the game. When it leaves, the one seated longest takes over. */
  host = this.me;
  /** @type {unknown} The last checkpoint that this player saved or inherited. */
  checkpoint;
  isStarted = false;

  #options;
  #signaling;
  /** @type {Seat | undefined} */
  #seat;
  #roster;
  /** @type {Map<string, string>} The names of those seated, by player id. */
  #names = new Map();
  #epoch = 0;
  #generation = "";
  #isReady = false;
  /** @type {boolean | undefined} What the server was last told of the links. */
  #linksWork;
  #ticker;
  /** @type {((error?: LanternfishError) => void) | undefined} Set until the room is handed over. */
  #entered;
  #isClosed = false;

  /**
   * @param {Options} options
   * @param {Way} way
   * @returns {Promise<Room>}
   */
  static enter(options, way) {
    return new Promise((resolve, reject) => {
      const room = new Room(options, way);
      room.#entered = (error) => (error ? reject(error) : resolve(room));
    });
  }

  /**
   * @private
   * @param {Options} options
   * @param {Way} way
   */
  constructor(options, way) {
    super();
    this.#options = options;
    this.#roster = new Roster(this.#owner);
    this.#signaling = new Signaling(options, way, {
      received: (message) => this.#receive(message),
      lost: () => this.emit("connection", false),
      failed: (error) => this.#close(error),
    });
    this.#ticker = setInterval(() => {
      for (const peer of this.#roster.all) peer.tick();
    }, 1000);
  }

  /** The players who can be sent to, this one first. */
  get players() {
    return [this.me, ...this.#roster.present.map((peer) => peer.player)];
  }

  get isHost() {
    return this.host === this.me;
  }

  /** Whether the server is reached. */
  get isConnected() {
    return this.#signaling.isSeated;
  }

  /** The secret that `resumeRoom` needs. It changes at each `connection` event. */
  get credentials() {
    return this.#signaling.credentials;
  }

  /**
   * Sends to one player, who may be this one. A reliable message waits for a player who is away.
   * @param {Player | string} to The player, or its id.
   * @param {Data} data
   * @param {{reliable?: boolean}} options
   */
  send(to, data, { reliable = true } = {}) {
    const [id, message] = [typeof to === "string" ? to : to.id, this.#prepare(data, reliable)];
    if (id === this.me.id) return this.#owner.deliver(this.me, message, reliable);
    const peer = this.#roster.find(id);
    if (peer) this.#sendTo([peer], message, reliable);
    else
      throw new LanternfishError("UNKNOWN_PLAYER", `${id} is not a cross-play player of this room`);
  }

  /**
   * Sends to every other player.
   * @param {Data} data
   * @param {{reliable?: boolean}} options
   */
  broadcast(data, { reliable = true } = {}) {
    const [peers, message] = [this.#roster.all, this.#prepare(data, reliable)];
    if (reliable || peers.some((peer) => peer.link?.isOpen)) this.#sendTo(peers, message, reliable);
    else this.#seat?.send(Type.UNRELIABLE, EVERYONE, message);
  }

  /**
   * Sends JSON through the server to everyone else, spectators and plain rooms clients included.
   * @param {unknown} data
   */
  sendGameData(data) {
    this.request("GameData", { data });
  }

  /**
   * Saves what the next host needs. Only the host may.
   * @param {unknown} state Any JSON.
   */
  saveCheckpoint(state) {
    this.request("SetRoomState", { state });
    this.checkpoint = state;
  }

  setReady(isReady = true) {
    if (isReady !== this.#isReady && !this.isStarted) this.request("PlayerReady");
    this.#isReady = isReady;
  }

  /** Starts the game, and with it the WebRTC links. Only the host may, once everyone is ready. */
  start() {
    this.request("StartGame");
  }

  /**
   * Sends any message of the rooms protocol.
   * @param {string} type
   * @param {unknown} [data]
   */
  request(type, data) {
    this.#checkOpen();
    this.#signaling.send(type, data);
  }

  /** Gives reliable messages two seconds to arrive, and then gives up the seat. */
  async leave() {
    const deadline = performance.now() + FLUSH_MS;
    while (this.#roster.present.some((peer) => !peer.isFlushed) && performance.now() < deadline) {
      await new Promise((resolve) => setTimeout(resolve, 10));
    }
    this.#close();
  }

  /** @type {PeerOwner} */
  #owner = {
    seat: () => this.#seat,
    isListening: () => !this.#entered,
    signal: (to, signal) => {
      if (this.isConnected) this.request("Signal", { to, generation: this.#generation, signal });
    },
    deliver: (from, data, reliable) => {
      const message = Object.assign(new Body(data), { from, reliable });
      this.#announce(() => this.emit("message", message));
    },
    report: (event, player) => this.#announce(() => this.emit(event, player)),
    linkChanged: () => this.#announce(() => this.#reportLinks()),
  };

  #checkOpen() {
    if (this.#isClosed) throw new LanternfishError("NOT_IN_ROOM", "this room is closed");
  }

  /** @type {(data: Data, reliable: boolean) => Bytes} */
  #prepare(data, reliable) {
    this.#checkOpen();
    return toBytes(data, reliable ? MAX_MESSAGE : MAX_UNRELIABLE);
  }

  /** @type {(peers: Peer[], message: Bytes, reliable: boolean) => void} */
  #sendTo(peers, message, reliable) {
    const slow = reliable && peers.find((peer) => !peer.accepts(message));
    if (slow) throw new LanternfishError("BACKLOG", `too much is waiting for ${slow.player.name}`);
    for (const peer of peers) {
      if (reliable) peer.sendReliably(message);
      else peer.send(Type.UNRELIABLE, message);
    }
  }

  /**
   * Speaks once the change in hand is complete, so that listeners see a consistent room.
   * @param {() => void} speak
   */
  #announce(speak) {
    if (!this.#entered) queueMicrotask(() => this.#isClosed || speak());
  }

  /** @param {Envelope} message */
  #receive(message) {
    this.#handlers.get(message.type)?.(message.data);
    this.emit("server", message);
  }

  /** @type {Map<string, (data: any) => void>} */
  #handlers = new Map(
    Object.entries(
      /** @type {Record<string, (data: any) => void>} */ ({
        RoomJoined: (snapshot) => this.#takeSnapshot(snapshot),
        Reconnected: (snapshot) => this.#takeSnapshot(snapshot),
        PlayerJoined: ({ player }) => this.#names.set(player.id, player.name),
        PlayerLeft: ({ player_id }) => this.#names.delete(player_id),
        RelayTicket: (ticket) => this.#redeem(ticket),
        RelayRoster: (roster) => this.#takeRoster(roster),
        SessionPlan: (plan) => this.#follow(plan),
        Signal: ({ from, signal }) => this.#roster.find(from)?.link?.handleSignal(signal),
        GameData: ({ from_player, data }) => this.emit("gamedata", { from: from_player, data }),
        LobbyStateChanged: ({ ready_players }) => this.emit("ready", ready_players),
        GameStarting: () => this.#start(),
        RoomState: ({ state }) => {
          this.checkpoint = state;
          this.emit("checkpoint", state);
        },
        Error: ({ error_code, message }) => {
          // A signal that crossed its recipient's departure is nobody's fault.
          if (error_code === "SIGNAL_TARGET_NOT_FOUND") return;
          this.emit("error", new LanternfishError(error_code, message));
        },
      }),
    ),
  );

  #start() {
    if (!this.isStarted) this.#announce(() => this.emit("start", undefined));
    this.isStarted = true;
  }

  /**
   * @param {{room_code: string, player_id: string, lobby_state: string, ready_players: string[],
   *   current_players: {id: string, name: string, epoch: number}[]}} snapshot
   */
  #takeSnapshot({ room_code, player_id, lobby_state, ready_players, current_players }) {
    this.code = room_code;
    this.#names = new Map(current_players.map(({ id, name }) => [id, name]));
    Object.assign(this.me, { id: player_id, name: this.#names.get(player_id) });
    this.#epoch = current_players.find(({ id }) => id === player_id)?.epoch ?? 0;
    if (lobby_state === "finalized") this.#start();
    const wasReady = this.#isReady;
    this.#isReady = ready_players.includes(player_id);
    if (!this.#entered) this.setReady(wasReady);
    // The others saw this player leave, and closed their ends.
    this.#linksWork = undefined;
    for (const peer of this.#roster.all) peer.unlink();
    this.#announce(() => this.emit("connection", true));
  }

  /** @param {{session_id: number, client_id: number, token: string}} ticket */
  #redeem({ session_id, client_id, token }) {
    if (client_id !== this.#seat?.id) this.#roster.reset(this.#epoch);
    this.#seat?.close();
    this.#seat = new Seat(
      this.#options.server,
      { session: session_id, id: client_id, token: BigInt(token) },
      {
        changed: (isSeated) => this.#seatChanged(isSeated),
        received: (packet) => {
          const peer = this.#roster.at(packet.sender);
          if (peer?.isPresent) peer.receive(packet);
        },
        // Later on, a refused ticket means that the server saw us leave, and resuming brings another.
        failed: (error) => {
          if (this.#entered || error.code !== "DENIED") this.#close(error);
        },
      },
      !this.#entered,
    );
  }

  /** @param {boolean} isSeated */
  #seatChanged(isSeated) {
    for (const peer of this.#roster.present) peer.greet();
    if (!isSeated || !this.#entered) return;
    this.#entered();
    this.#entered = undefined;
  }

  /** @param {{host: number, peers: {player_id: string, client_id: number}[]}} roster */
  #takeRoster({ host, peers }) {
    const others = peers.filter((peer) => peer.player_id !== this.me.id);
    this.#roster.update(others, this.#names);
    const heir = this.#roster.at(host)?.player ?? this.me;
    if (heir !== this.host) this.#announce(() => this.emit("host", heir));
    this.host = heir;
  }

  /** @param {Plan} plan */
  #follow(plan) {
    this.#generation = plan.generation;
    this.#roster.follow(plan, this.#options.rtc);
  }

  #reportLinks() {
    const connected = this.#roster.linksWork;
    if (connected === undefined || connected === this.#linksWork || !this.isConnected) return;
    this.#linksWork = connected;
    this.request("TransportStatus", { transport: "webrtc", connected });
  }

  /** @param {LanternfishError} [error] */
  #close(error) {
    if (this.#isClosed) return;
    this.#isClosed = true;
    clearInterval(this.#ticker);
    this.#signaling.close();
    this.#seat?.close();
    for (const peer of this.#roster.present) peer.setPresent(false);
    this.#entered?.(error);
    this.emit("close", error);
  }
}
