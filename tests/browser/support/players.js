// Players in a browser. Each has a frame of its own, with `room`, `inbox` and `events` as globals.

import { openPage } from "./browsers.js";
import { SITE } from "./site.js";
import { expectEventually, until } from "./system.js";

/** Loads the client as `lanternfish`, and notes every event, WebRTC connection and offer. */
export const loadClient = (frame, server) =>
  frame.evaluate(async (server) => {
    Object.assign(window, { connections: [], offers: 0, events: [], inbox: {} });
    window.RTCPeerConnection = class extends RTCPeerConnection {
      constructor(configuration) {
        super(configuration);
        connections.push(this);
      }
    };
    const send = WebSocket.prototype.send;
    WebSocket.prototype.send = function (message) {
      if (typeof message === "string") window.roomSocket = this;
      if (typeof message === "string" && message.includes('"Offer"')) window.offers++;
      send.call(this, message);
    };
    window.lanternfish = await import("/client/lanternfish.js");
    window.entry = { server, game: "test" };
    window.enter = async (how, options) => {
      window.room = await lanternfish[how]({ ...entry, identity: options?.name, ...options });
      room.on("message", ({ from, text }) => {
        inbox[from.name] ??= [];
        inbox[from.name].push(text);
      });
      const names =
        "join leave away back host hosting checkpoint gap path code start end connection";
      for (const name of `${names} draining error close`.split(" ")) {
        room.on(name, (it) => events.push([name, it?.code ?? it?.name ?? it, Date.now()]));
      }
      room.on("close", (error) => Object.assign(window, { reason: error?.message }));
      return room.code;
    };
    /** "ok", or the code that a call fails with. */
    window.outcome = async (call) => {
      try {
        await call();
        return "ok";
      } catch (error) {
        return error.code ?? error.name;
      }
    };
  }, server);

/**
 * A client that has entered no room. Pages are dear, so a test's clients are frames of one, unless
 * `ownPage` is set for one that is to be blocked, frozen or reloaded.
 */
export async function openClient(t, server, { ownPage = false } = {}) {
  const client = ownPage ? await openPage(t, SITE) : await openFrame(t);
  await loadClient(client, server);
  return client;
}

async function openFrame(t) {
  t.page ??= openPage(t, SITE);
  const element = await (await t.page).evaluateHandle(async () => {
    const frame = Object.assign(document.createElement("iframe"), { src: "/" });
    await new Promise((onload) => document.body.append(Object.assign(frame, { onload })));
    return frame;
  });
  const close = () => element.evaluate((frame) => frame.remove());
  return Object.assign(await until(() => element.contentFrame()), { close });
}

/** A client that has created a room, or joined the one with `options.code`. */
export async function openPlayer(t, server, { ownPage, how, ...options }) {
  const client = await openClient(t, server, { ownPage });
  how ??= options.code ? "joinRoom" : "createRoom";
  const code = await client.evaluate((...args) => enter(...args), how, options);
  const id = await client.evaluate(() => room.me.id);
  return Object.assign(client, { code, id, name: options.name });
}

/** Stops a page's scripts, as a long level load does, and gives `isHost` as they then see it. */
export const block = (t, page, milliseconds) =>
  page.evaluate(
    (milliseconds, mustSpin) => {
      const end = Date.now() + milliseconds;
      const request = new XMLHttpRequest();
      request.open("GET", `/?wait=${milliseconds}`, false);
      if (!mustSpin) request.send();
      while (Date.now() < end);
      return room.isHost;
    },
    milliseconds,
    // A synchronous request spares the processor, but Firefox runs other tasks during one.
    t.browser === "firefox",
  );

/** Players in one room, whose game has started. The first is the host. */
export async function startGame(t, url, names, options = {}) {
  const host = await openPlayer(t, url, { ...options, name: names[0] });
  const pages = [host];
  for (const name of names.slice(1))
    pages.push(await openPlayer(t, url, { ...options, name, code: host.code }));
  await host.evaluate(() =>
    room.on("ready", (ids) => ids.length === room.players.length && room.start()),
  );
  for (const page of pages) await page.evaluate(() => room.setReady());
  return pages;
}

/** Waits until a page's paths to the others are these, by name. */
export async function expectPaths(page, expected) {
  const read = () => Object.fromEntries(room.players.slice(1).map((it) => [it.name, it.path]));
  await expectEventually(() => page.evaluate(read), expected);
}

/** Has a page broadcast "0", "1" and so on, reliably. The result stops it and lists what it sent. */
export async function countAloud(page) {
  await page.evaluate(() => {
    window.count = 0;
    window.counter = setInterval(() => room.broadcast(`${count++}`), 20);
  });
  return async () => numbers(await page.evaluate(() => clearInterval(counter) ?? count));
}

export const numbers = (length) => Array.from({ length }, (_, index) => `${index}`);
export const heard = (page, name) => page.evaluate((name) => inbox[name] ?? [], name);
export const eventsOf = (page, name) =>
  page.evaluate((name) => events.filter((it) => it[0] === name).map((it) => it[1]), name);
/** When the first event of a name came, by `Date.now`. It waits for one. */
export const timeOf = (page, name, deadline) =>
  until(() => page.evaluate((name) => events.find((it) => it[0] === name)?.[2], name), deadline);
