// Servers, other programs and broken networks, each cleaned up after its test.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { networkInterfaces, tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

assert.deepEqual(Object.keys(networkInterfaces()), ["lo"], "start these tests with ./run");

export const DRIVERS = ["mio", "tokio"];
export const LANTERNFISH = `${process.env.BINARIES}/lanternfish`;
export const DEADLINE_MS = 40_000;

/** Waits until `check` gives something truthy, and returns that. */
export async function until(check, timeout = DEADLINE_MS) {
  const deadline = Date.now() + timeout;
  for (;;) {
    const found = await check();
    if (found) return found;
    assert(Date.now() < deadline, `never came true: ${check}`);
    await sleep(timeout / 500);
  }
}

export async function expectEventually(read, expected) {
  const isSo = async () => JSON.stringify(await read()) === JSON.stringify(expected);
  await until(isSo).catch(async () => assert.deepEqual(await read(), expected));
}

/** Reports how long something took. Only an idle machine can be held to a limit: set TIMED=1. */
export function timed(t, what, milliseconds, limit) {
  t.diagnostic(`${what} after ${Math.round(milliseconds)} ms [${t.browser}]`);
  if (process.env.TIMED) assert(milliseconds < limit, `${what} must take under ${limit} ms`);
}

export function scratch(t) {
  const folder = mkdtempSync(join(tmpdir(), "lanternfish-"));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Starts a program, and collects the lines of its output. `command` runs it in another network. */
export function start(t, program, args, command = []) {
  const [first, ...rest] = [...command, program, ...args];
  const child = spawn(first, rest);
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
export async function startServer(
  t,
  {
    driver = "mio",
    config = {},
    encrypted = false,
    certificate,
    port: wanted = 0,
    flags = [],
    command = [LANTERNFISH],
  } = {},
) {
  const folder = scratch(t);
  const file = join(folder, "config.json");
  writeFileSync(file, JSON.stringify(config));
  const { cert, key } = certificate ?? (encrypted ? makeCertificate(folder) : {});
  const cover = cert ? ["--cert", cert, "--key", key] : ["--allow-plaintext"];
  return serve(
    t,
    command,
    [0, wanted],
    ["--runtime", driver, "--config", file, ...cover, ...flags],
  );
}

async function serve(t, command, ports, flags) {
  const addresses = ["--udp", `0.0.0.0:${ports[0]}`, "--http", `0.0.0.0:${ports[1]}`];
  const server = start(t, command[0], [...command.slice(1), ...addresses, ...flags]);
  const encrypted = flags.includes("--cert");
  const [, udp] = await server.line(/Neon and STUN.*:(\d+)/);
  const [, port] = await server.line(/Rooms.*:(\d+)/);
  const pin = encrypted && (await server.line(/to pin +(\S+)/))[1];
  const url = (host = "127.0.0.1") => `${encrypted ? "https" : "http"}://${host}:${port}/`;
  return {
    ...server,
    udp,
    port,
    pin,
    url,
    startAgain: () => serve(t, command, [udp, port], flags),
  };
}

/** Starts coturn. `config` is the `turn` section of a server that mints its credentials. */
export async function startTurn(t, ip, port, command) {
  const [secret, folder] = ["known to both servers", scratch(t)];
  const flags = [
    ...`-n -v --listening-ip=${ip} --relay-ip=${ip} --listening-port=${port}`.split(" "),
    ..."--no-tls --no-dtls --no-cli --allow-loopback-peers --realm=test".split(" "),
    ...["--log-file=stdout", "--use-auth-secret", `--static-auth-secret=${secret}`],
    ...[`--pidfile=${folder}/pid`, `--userdb=${folder}/users`],
  ];
  const coturn = start(t, "turnserver", flags, command);
  await coturn.line(/UDP listener opened/);
  const config = { enabled: true, static_auth_secret: secret, urls: [`turn:${ip}:${port}`] };
  return { ...coturn, config };
}

let tables = 0;

/** Adds firewall rules. `remove` takes them away, and `counted` reads the first counter. */
export function firewall(t, ...rules) {
  const table = `t${process.pid}_${tables++}`;
  const chain = `chain input { type filter hook input priority 0; ${rules.join("; ")}; }`;
  const nft = (command) => execFileSync("nft", [command], { encoding: "utf8" });
  nft(`table inet ${table} { ${chain}; }`);
  const remove = () => nft(`flush table inet ${table}`);
  t.after(remove);
  return {
    remove,
    counted: () => Number(nft(`list table inet ${table}`).match(/packets (\d+)/)[1]),
  };
}
