// Programs that tests/native/run has built from the packages, outside the checkout.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { after, describe, test } from "node:test";
import { inEachBrowser, openPage } from "../support/browsers.js";
import { countNatively, startNative } from "../support/native.js";
import { countAloud, eventsOf, loadClient, numbers } from "../support/players.js";
import {
  DRIVERS,
  expectEventually,
  LANTERNFISH,
  scratch,
  start,
  startServer,
  until,
} from "../support/system.js";

const installed = (path) => `${process.env.INSTALLED}/${path}`;
const WINDOWS_SERVER = ["wine", installed("windows/bin/lanternfish.exe")];
const COUNTERS = {
  C: [installed("linux-examples/count")],
  CSharp: ["dotnet", installed("dotnet/Count.dll")],
  Windows: ["wine", installed("windows-examples/count.exe")],
};

const stopWine = () => spawnSync("sh", ["-c", "wineserver --kill; wineserver --wait"]);
// Wine's server owns its programs' sockets, so it must not outlive this network namespace.
after(stopWine);

async function succeeds(program) {
  await until(() => program.child.exitCode !== null);
  assert.equal(program.child.exitCode, 0, [...program.lines, ...program.log].join("\n"));
}

const run = (t, [program, ...args]) => start(t, program, args);

/** Each kind of player has `heard`, `host` and `inherited`. */
async function startCounter(t, command, url, name) {
  const program = run(t, [...command, url.replace("http", "ws"), name]);
  const [, code, id] = await program.line(/^joined (\S+) (\S+)/);
  const said = (start) =>
    program.lines.filter((it) => it.startsWith(start)).map((it) => it.slice(start.length));
  const heard = (from) => said(`heard ${from.id} `);
  const [host, inherited] = ["host ", "inherited "].map((start) => () => said(start).at(-1));
  return { ...program, name, code, id, heard, host, inherited, left: () => said("left ") };
}

async function startRust(t, url) {
  const rust = await startNative(t, url, "Rust", ["--match", '{"mode":"aloud"}'], "count");
  return {
    ...rust,
    name: "Rust",
    heard: (from) => rust.heard(from.id),
    host: () => rust.events("authority").at(-1).player,
    inherited: () => rust.events("checkpoint").at(-1)?.state.saver,
    left: () => rust.events("peer_left").map((it) => it.player),
  };
}

/** A page of a site that has the npm package, and nothing of the checkout. */
async function startPage(t, url) {
  const site = createServer(async (request, response) => {
    const isScript = request.url.endsWith(".js");
    response.setHeader("content-type", isScript ? "text/javascript" : "text/html");
    const file = installed(`site/node_modules/lanternfish${request.url}`);
    response.end(isScript ? await readFile(file) : "<!doctype html>");
  });
  await once(site.listen(0, "127.0.0.1"), "listening");
  t.after(() => site.close().closeAllConnections());
  const page = await openPage(t, `http://127.0.0.1:${site.address().port}/`);
  await loadClient(page, url);
  const options = { game: "count", name: "Browser", match: { mode: "aloud" } };
  const code = await page.evaluate((options) => enter("quickMatch", options), options);
  return {
    page,
    name: "Browser",
    code,
    id: await page.evaluate(() => room.me.id),
    heard: (from) => page.evaluate((name) => inbox[name] ?? [], from.name),
    host: () => page.evaluate(() => room.host?.id),
    inherited: () => page.evaluate(() => room.checkpoint?.saver),
    left: () => eventsOf(page, "leave"),
  };
}

inEachBrowser("one game", 1, (test) => {
  test("Rust, C, C#, a browser and Windows play through changes of host and restarts", async (t) => {
    let server = await startServer(t, { flags: ["--state", scratch(t)] });
    const rust = await startRust(t, server.url());
    const starting = Object.entries(COUNTERS).map(([name, command]) =>
      startCounter(t, command, server.url(), name),
    );
    const [c, csharp, windows, browser] = await Promise.all([
      ...starting,
      startPage(t, server.url()),
    ]);
    let players = [rust, c, csharp, windows, browser];
    assert.deepEqual(new Set(players.map((it) => it.code)), new Set([rust.code]));
    const stopCounting = countNatively(t, rust);
    await countAloud(browser.page);

    const pairs = () =>
      players.flatMap((to) => players.filter((it) => it !== to).map((it) => [to, it]));
    const counted = async (to, from) => (await to.heard(from)).filter((it) => /^\d+$/.test(it));
    /** Everyone hears more of everyone, and has missed no number since its first. */
    const playOn = async () => {
      const before = await Promise.all(pairs().map((pair) => counted(...pair)));
      for (const [index, [to, from]] of pairs().entries()) {
        await until(async () => (await counted(to, from)).length > before[index].length + 3);
        const all = await counted(to, from);
        const expected = numbers(Number(all.at(-1)) + 1).slice(Number(all[0]));
        assert.deepEqual(all, expected, `${to.name} hearing ${from.name}`);
      }
    };
    const expectHost = async (host, saver) => {
      for (const it of players) await expectEventually(it.host, host.id);
      await expectEventually(host.inherited, saver.name);
      await playOn();
    };
    const restart = async (signal) => {
      server.child.kill(signal);
      await once(server.child, "exit");
      server = await server.startAgain();
      await playOn();
    };

    await playOn();
    await rust.answer('checkpoint {"saver":"Rust"}', "response");
    rust.tell(`host ${c.id}`);
    await expectHost(c, rust);
    await restart("SIGTERM");
    rust.tell(`send host ${csharp.id}`);
    await expectHost(csharp, c);
    rust.tell(`send host ${windows.id}`);
    await expectHost(windows, csharp);
    await restart("SIGKILL");
    rust.tell(`send host ${browser.id}`);
    await expectHost(browser, windows);
    for (const it of players) assert.deepEqual(await it.left(), [], it.name);

    await browser.page.evaluate(async () => {
      await room.saveCheckpoint({ saver: "Browser" });
      clearInterval(counter);
      await room.leave();
    });
    players = players.filter((it) => it !== browser);
    await expectHost(await until(() => players.find((it) => it.id === rust.host())), browser);
    stopCounting();
    rust.tell("send stop");
    for (const it of [c, csharp, windows]) await succeeds(it);
  });
});

describe("the packages", () => {
  test("the C# binding passes its own tests", async (t) => {
    const server = await startServer(t);
    await succeeds(run(t, ["dotnet", installed("dotnet/Tests.dll"), `127.0.0.1:${server.port}`]));
  });

  test("programs that are linked by pkg-config and statically run", async (t) => {
    const server = await startServer(t);
    await startCounter(t, [installed("count-by-pkg-config")], server.url(), "Ada");
    const host = run(t, [
      "wine",
      installed("windows-examples/host.exe"),
      `127.0.0.1:${server.udp}`,
    ]);
    await host.line(/^hosting/);
  });

  test("Windows checks a Linux server, with and without encryption", async (t) => {
    for (const encrypted of [false, true]) {
      const server = await startServer(t, { encrypted });
      const pin = encrypted ? ["--pin", server.pin] : [];
      await succeeds(run(t, [...WINDOWS_SERVER, "check", server.url(), "--timeout", "30", ...pin]));
    }
  });

  for (const driver of DRIVERS) {
    test(`Linux checks a Windows server, and plays through its restart (${driver})`, async (t) => {
      const settings = { driver, encrypted: true, flags: ["--state", scratch(t)] };
      const server = await startServer(t, { ...settings, command: WINDOWS_SERVER });
      const pin = ["--pin", server.pin];
      await succeeds(run(t, [LANTERNFISH, "check", server.url(), "--timeout", "30", ...pin]));
      const ada = await startNative(t, server.url(), "Ada", pin);
      const grace = await startNative(t, server.url(), "Grace", [...pin, "--code", ada.code]);
      await until(() => ada.events("peer_joined").length);
      server.child.kill("SIGKILL");
      await until(() => grace.events("interrupted").length);
      ada.tell("send e4");
      // Wine's server sometimes keeps the sockets of a killed program.
      stopWine();
      await server.startAgain();
      await expectEventually(() => [grace.heard(ada.id), grace.path()], [["e4"], "dtls"]);
    });
  }
});
