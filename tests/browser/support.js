// Servers, browsers, other programs and broken networks, each cleaned up after its test.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { networkInterfaces, tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

assert.deepEqual(Object.keys(networkInterfaces()), ["lo"], "start these tests with ./run");

export const DRIVERS = ["mio", "tokio"];
export const LANTERNFISH = `${process.env.BINARIES}/lanternfish`;
const DEADLINE_MS = 40_000;

/** Waits until `check` gives something truthy, and returns that. */
export async function until(check) {
  const deadline = Date.now() + DEADLINE_MS;
  for (;;) {
    const found = await check();
    if (found) return found;
    assert(Date.now() < deadline, `never came true: ${check}`);
    await sleep(25);
  }
}

export function scratch(t) {
  const folder = mkdtempSync(join(tmpdir(), "lanternfish-"));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Starts a program, and collects the lines of its output. */
export function start(t, program, args) {
  const child = spawn(program, args);
  t.after(() => child.kill("SIGKILL"));
  const [lines, log] = [[], []];
  createInterface(child.stdout).on("line", (line) => lines.push(line));
  createInterface(child.stderr).on("line", (line) => log.push(line));
  const line = (pattern) =>
    until(() => {
      const found = lines.map((it) => it.match(pattern)).find(Boolean);
      assert(found || child.exitCode === null, `${program} ended: ${log.join("\n")}`);
      return found;
    });
  return { child, lines, log, line, tell: (text) => child.stdin.write(`${text}\n`) };
}

export function makeCertificate(folder) {
  const [cert, key] = [join(folder, "cert.pem"), join(folder, "key.pem")];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test";
  const names = ["-addext", "subjectAltName=IP:127.0.0.1,IP:127.0.0.2"];
  execFileSync("openssl", [...request.split(" "), ...names, "-out", cert, "-keyout", key], {
    stdio: "ignore",
  });
  return { cert, key };
}

/** A server on every loopback address, so that each player can dial one of its own. */
export async function startServer(t, { driver = "mio", config = {}, encrypted = false } = {}) {
  const folder = scratch(t);
  const file = join(folder, "config.json");
  writeFileSync(file, JSON.stringify(config));
  const { cert, key } = encrypted ? makeCertificate(folder) : {};
  const server = start(t, LANTERNFISH, [
    ...["--udp", "0.0.0.0:0", "--http", "0.0.0.0:0", "--runtime", driver, "--config", file],
    ...(encrypted ? ["--cert", cert, "--key", key] : ["--allow-plaintext"]),
  ]);
  const [, udp] = await server.line(/Neon and STUN.*:(\d+)/);
  const [, port] = await server.line(/Rooms.*:(\d+)/);
  const pin = encrypted && (await server.line(/to pin +(\S+)/))[1];
  const url = (host = "127.0.0.1") => `${encrypted ? "https" : "http"}://${host}:${port}/`;
  return { ...server, udp, port, pin, url };
}

let tables = 0;

/** Adds firewall rules. `remove` takes them away, and `counted` reads the first counter. */
export function firewall(t, ...rules) {
  const table = `t${process.pid}_${tables++}`;
  const chain = `chain input { type filter hook input priority 0; ${rules.join("; ")}; }`;
  const nft = (command) => execFileSync("nft", [command], { encoding: "utf8" });
  nft(`table ip ${table} { ${chain}; }`);
  const remove = () => nft(`flush table ip ${table}`);
  t.after(remove);
  return { remove, counted: () => Number(nft(`list table ip ${table}`).match(/packets (\d+)/)[1]) };
}

let browser;
after(async () => (await browser)?.close());

/** A page of its own browser context. A script error or a breach of its policy fails the test. */
export async function openPage(t, url, options = {}) {
  browser ??= chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--allow-loopback-in-peer-connection",
      "--disable-features=WebRtcHideLocalIpsWithMdns",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.*",
    ],
  });
  // Without the permission, Chromium gathers no candidates on loopback.
  const settings = { permissions: ["microphone"], ignoreHTTPSErrors: true, ...options };
  const context = await (await browser).newContext(settings);
  context.setDefaultTimeout(DEADLINE_MS);
  const page = await context.newPage();
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on(
    "console",
    (line) => /Security Policy|Trusted/.test(line.text()) && errors.push(line.text()),
  );
  t.after(() => context.close());
  t.after(() => assert.deepEqual(errors, []));
  await page.goto(url);
  return page;
}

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

export async function expectEventually(read, expected) {
  const isSo = async () => JSON.stringify(await read()) === JSON.stringify(expected);
  await until(isSo).catch(async () => assert.deepEqual(await read(), expected));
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
