// A seat in a room, which outlives its sockets. `Room` is what a game sees of it.

import { LanternfishError } from "./basics.js";
import { Checkpoints } from "./checkpoints.js";
import { EventQueue } from "./events.js";
import { Heartbeat, TICK_MS } from "./heartbeat.js";
import { Lobby } from "./lobby.js";
import { FIRST_GAME_TYPE, Type } from "./packet.js";
import { watchPage } from "./page.js";
import { Relay } from "./relay.js";
import { Requests } from "./requests.js";
import { Roster } from "./roster.js";
import { Signaling } from "./signaling.js";
import { savedSeat } from "./storage.js";

/** @import { Emit } from "./events.js" */
/** @import { Options } from "./options.js" */
/** @import { Player } from "./roster.js" */
/** @import { Envelope } from "./signaling.js" */
/** @import { Credentials, Stored } from "./storage.js" */
/** @import { RosterEntry } from "./transport/transport.js" */

/** How long a leave, a kick or an end waits for messages that make no progress. */
const STALL_MS = 2000;
const AWAY_STALL_MS = 500;

/** @param {number} milliseconds */
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export class Member {
  checkpoints = new Checkpoints();
  events = new EventQueue(this);
  roster;
  lobby;
  signaling;
  requests;
  heartbeat;
  /** @type {Credentials | undefined} */
  credentials;
  isClosed = false;
  emit;

  #options;
  /** @type {Relay | undefined} */
  #relay;
  /** @type {Player | undefined} The host by the latest roster, unless the role is vacant. */
  #named;
  /** @type {Player | undefined} The host that the game was last told of. */
  #announced;
  #hasSeat = false;
  /** Whether the last snapshot resumed a seat that was never given up, whose path then stays. */
  #isSameSeat = false;
  /** @type {((error?: LanternfishError) => void) | undefined} Set until the room is handed over. */
  #entered;
  /** @type {Stored | undefined} */
  #saved;
  /** @type {Promise<void> | undefined} */
  #leaving;
  #ticker;
  #closing = new AbortController();

  /**
   * @param {Options & {version?: string}} options
   * @param {Envelope} first The `JoinRoom` or `Reconnect` that asks for the seat.
   * @param {{emit: Emit, entered: (error?: LanternfishError) => void}} owner
   */
  constructor(options, first, { emit, entered }) {
    this.#options = options;
    this.emit = emit;
    this.#entered = entered;
    this.signaling = new Signaling(options, {
      request: () => (this.#hasSeat ? { type: "Resume", data: this.credentials } : first),
      received: (message) => this.#receive(message),
      lost: () => this.#lose(),
      failed: (error) => this.#close(error),
    });
    this.requests = new Requests(this.signaling);
    this.roster = new Roster({
      emit: this.events.push,
      sendRelay: (packet) => this.#relay?.sendPacket(packet),
      tellServer: (type, data) => this.signaling.send({ type, data }),
      relayRoundTrip: () => this.heartbeat.roundTrips.least,
      describe: (id) => this.lobby.describe(id),
    });
    this.lobby = new Lobby({ emit: this.events.push, players: () => this.roster.players });
    this.heartbeat = new Heartbeat({
      send: (message) => this.signaling.send(message),
      ping: (payload) => this.#relay?.send(Type.PING, this.#relay.id, payload),
      changed: () => this.events.schedule(),
    });
    this.#ticker = setInterval(() => this.heartbeat.tick(), TICK_MS);
    const page = { frozen: this.#setFrozen.bind(this), unloading: this.#unload.bind(this) };
    watchPage(page, this.#closing.signal);
  }

  /** While the role is vacant, which is brief, this is the likely heir. */
  get host() {
    return this.#named ?? this.roster.longestSeated;
  }

  get isHost() {
    return this.#isNamed && this.heartbeat.hasLease && !this.isClosed;
  }

  get isHostInDoubt() {
    return this.#isNamed && !this.heartbeat.hasLease && this.signaling.isAccepted;
  }

  get #isNamed() {
    return this.#named === this.roster.me;
  }

  /** Waits until the reliable messages sent so far have arrived, or have stopped moving. */
  async delivered() {
    /** @type {(players: Player[], wait: () => Promise<unknown>) => Promise<void>} */
    const whileMoving = async (players, wait) => {
      const backlog = () => players.reduce((sum, player) => sum + player.backlog, 0);
      for (let before = Number.POSITIVE_INFINITY; backlog() > 0 && backlog() < before; ) {
        before = backlog();
        if (await wait()) return;
      }
    };
    const done = this.roster.transport.acknowledged().then(() => true);
    await whileMoving(this.roster.players, () => Promise.race([done, sleep(STALL_MS)]));
    // A native player that is away because it is loading a level still acknowledges.
    const away = this.roster.players.filter((player) => player.isAway);
    await whileMoving(away, () => sleep(AWAY_STALL_MS));
  }

  leave() {
    this.#leaving ??= this.#leave();
    return this.#leaving;
  }

  async #leave() {
    if (this.isClosed) return;
    this.#saved?.set(undefined);
    await this.delivered();
    const deadline = performance.now() + STALL_MS;
    /** @param {() => boolean} isDone */
    const until = async (isDone) => {
      while (!this.isClosed && !isDone() && performance.now() < deadline) await sleep(10);
    };
    await until(() => this.signaling.isAccepted && this.requests.isIdle);
    this.#named = undefined;
    this.signaling.send({ type: "LeaveRoom" });
    // `RoomLeft` closes the room. The seat is free by then, so the player can rejoin at once.
    await until(() => !this.signaling.isAccepted);
    this.#close();
  }

  /** @param {Envelope} message */
  #receive(message) {
    const { type, data } = message;
    const handlers = Object.hasOwn(this.#handlers, type) ? this.#handlers : this.lobby.handlers;
    if (Object.hasOwn(handlers, type)) handlers[type](data);
    if (!type.startsWith("Heartbeat")) this.events.push("server", message);
    this.heartbeat.tick();
    this.#enterIfComplete();
  }

  /** @type {Record<string, (data: any) => void>} */
  #handlers = {
    RoomJoined: (snapshot) => this.#takeSnapshot(snapshot),
    Reconnected: (snapshot) => this.#takeSnapshot(snapshot),
    RoomLeft: () => this.#close(),
    RelayTicket: (ticket) => this.#takeTicket(ticket),
    RelayRoster: (roster) => this.#takeRoster(roster),
    HeartbeatRequest: () => this.heartbeat.requested(),
    HeartbeatAck: (answer) => this.heartbeat.answered(answer),
    Response: (response) => this.requests.answered(response),
    LinkPlan: (plan) => this.roster.follow(plan, this.#options.rtc),
    Signal: (message) => this.roster.handleSignal(message),
    GameData: ({ from_player, data }) => this.events.push("gamedata", { from: from_player, data }),
    GoingAway: ({ deadline_ms }) => this.events.push("draining", { deadline: deadline_ms }),
    RoomState: ({ state }) => {
      if (this.checkpoints.inherit(state)) this.events.push("checkpoint", state);
    },
    Error: ({ error_code, message }) => {
      // A signal that crossed its recipient's departure is nobody's fault.
      if (error_code === "SIGNAL_TARGET_NOT_FOUND") return;
      this.events.push("error", new LanternfishError(error_code, message));
    },
  };

  /** @param {any} snapshot */
  #takeSnapshot(snapshot) {
    const { player_id, room_id, game_name, reconnection_token: auth_token } = snapshot;
    const { appId: app_id = "default", version = "" } = this.#options;
    this.#isSameSeat = auth_token === this.credentials?.auth_token;
    this.credentials = auth_token ? { app_id, player_id, room_id, auth_token, version } : undefined;
    this.#hasSeat = true;
    this.#saved = savedSeat(game_name);
    this.lobby.takeSnapshot(snapshot);
    this.events.push("connection", true);
    this.requests.resume();
    this.heartbeat.beat();
  }

  #lose() {
    if (this.credentials) return this.events.push("connection", false);
    const reason = "the connection broke, and the server keeps no seats";
    this.#close(new LanternfishError("RECONNECTION_FAILED", reason));
  }

  /** @param {{session_id: number, client_id: number, token: string}} ticket */
  #takeTicket({ session_id: session, client_id: id, token }) {
    if (this.#relay?.isSeated && this.#isSameSeat) return;
    this.#relay?.close();
    this.roster.setRelay(false);
    this.#relay = new Relay(
      this.#options.server,
      { session, id, token: BigInt(token) },
      {
        changed: (isSeated) => {
          this.roster.setRelay(isSeated);
          this.#enterIfComplete();
        },
        received: ({ type, sender, payload }, packet) => {
          if (type >= FIRST_GAME_TYPE) this.roster.receive(packet);
          else if (sender === id) this.heartbeat.pingAnswered(payload);
          this.heartbeat.tick();
        },
        // Resuming brings another ticket.
        failed: (error) => (this.#entered ? this.#close(error) : this.signaling.redial()),
      },
      !this.#entered,
    );
  }

  /** @param {{host: number, room_code: string, peers: RosterEntry[]}} roster */
  #takeRoster({ host, room_code, peers }) {
    this.lobby.setCode(room_code);
    this.roster.transport.setRelayLimit(this.signaling.limits.packets_per_second);
    this.roster.update(peers);
    this.events.schedule();
    const named = this.roster.players.find((player) => player.number === host);
    this.#named = named;
    if (!named || named === this.#announced) return;
    this.#announced = named;
    if (named !== this.roster.me) this.checkpoints.forget();
    this.events.push("host", named);
  }

  #enterIfComplete() {
    const hasAll = this.#relay?.isSeated && this.#named && this.heartbeat.clock.isSet;
    if (!this.#entered || !hasAll || this.isHostInDoubt) return;
    this.#saved?.set(undefined);
    this.events.open();
    this.roster.listen();
    this.#entered();
    this.#entered = undefined;
  }

  /** @param {boolean} isFrozen A browser may discard a frozen page without another word. */
  #setFrozen(isFrozen) {
    this.#saved?.set(isFrozen ? this.credentials : undefined);
    this.roster.transport.flush();
    this.heartbeat.setFrozen(isFrozen);
  }

  /**
   * The browser closes the sockets with code 1001, and the server keeps the seat for a reload.
   * Credentials are saved no sooner, because a duplicated tab would copy them and take the seat.
   */
  #unload() {
    this.roster.transport.flush();
    this.heartbeat.giveUpLease();
    if (this.#leaving) this.signaling.send({ type: "LeaveRoom" });
    else this.#saved?.set(this.credentials);
  }

  /** @param {LanternfishError} [error] */
  #close(error) {
    if (this.isClosed) return;
    this.isClosed = true;
    this.#closing.abort();
    clearInterval(this.#ticker);
    this.heartbeat.giveUpLease();
    this.roster.close();
    this.signaling.close();
    this.#relay?.close();
    this.requests.close(error ?? new LanternfishError("NOT_IN_ROOM", "this player has left"));
    this.#entered?.(error);
    this.events.close(error);
  }
}
