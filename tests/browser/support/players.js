// Pages that play in a room.

import { openPage } from "./browsers.js";
import { expectEventually } from "./system.js";

/** A blank page with the client as `lanternfish`, which notes every WebRTC connection and offer. */
export async function openClient(t, url) {
  const page = await openPage(t, `${url}health`);
  await page.evaluate(async () => {
    Object.assign(window, { connections: [], offers: 0, events: [], inbox: {} });
    window.RTCPeerConnection = class extends RTCPeerConnection {
      constructor(configuration) {
        super(configuration);
        connections.push(this);
      }
    };
    const send = WebSocket.prototype.send;
    WebSocket.prototype.send = function (message) {
      if (typeof message === "string" && message.includes('"Offer"')) window.offers++;
      send.call(this, message);
    };
    window.lanternfish = await import("./client/lanternfish.js");
    window.enter = async (how, options) => {
      window.room = await lanternfish[how]({ server: ".", game: "test", ...options });
      room.on("message", ({ from, text }) => {
        inbox[from.name] ??= [];
        inbox[from.name].push(text);
      });
      for (const name of ["join", "leave", "host", "gap", "path", "connection", "error", "close"]) {
        room.on(name, (it) => events.push([name, it?.code ?? it?.name ?? it, it?.path]));
      }
      return room.code;
    };
  });
  return page;
}

/** A page that has created a room, or joined the one with `options.code`. */
export async function openPlayer(t, url, options) {
  const page = await openClient(t, url);
  const code = await page.evaluate((it) => enter(it.code ? "joinRoom" : "createRoom", it), options);
  return Object.assign(page, { code, name: options.name });
}

/** Pages in one room, whose game has started. The first is the host. */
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
