// The files that operators copy, as they are but for paths and ports.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { get } from "node:https";
import { test } from "node:test";
import { promisify } from "node:util";
import { fill, inEachBrowser, openPage, textOf } from "./support/browsers.js";
import { LANTERNFISH, makeCertificate, scratch, start, until } from "./support/system.js";

const run = promisify(execFile);
const source = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");

inEachBrowser("a proxy", 1, (test) => {
  test("behind nginx, with TLS and a prefix, every transport and page works", async (t) => {
    const folder = scratch(t);
    const { cert, key } = makeCertificate(folder);
    const settings = '[security]\ntrusted_proxies = ["127.0.0.1"]\nmetrics_auth_token = "secret"';
    writeFileSync(`${folder}/settings.toml`, settings);
    const flags = ["--config", `${folder}/settings.toml`, "--udp", "0.0.0.0:0", "--http", "0"];
    const server = start(t, LANTERNFISH, [...flags, "--cert", cert, "--key", key]);
    const [, port] = await server.line(/Rooms.*:(\d+)/);
    const site = source("docs/deploy/nginx.conf")
      .replace(/\S+fullchain.pem/, cert)
      .replace(/\S+privkey.pem/, key)
      .replace(":3536", `:${port}`);
    const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
      (it) => `${it}_temp_path ${it};`,
    );
    const http = `http { access_log off; ${temporary.join(" ")}\n${site} }`;
    writeFileSync(
      `${folder}/nginx.conf`,
      `daemon off; master_process off; user root; pid pid; events {} ${http}`,
    );
    start(t, "nginx", ["-p", folder, "-c", "nginx.conf", "-e", "stderr"]);

    const fromAfar = (path, headers) =>
      new Promise((resolve) => {
        const options = {
          host: "127.0.0.1",
          path,
          headers,
          localAddress: "127.0.0.9",
          ca: readFileSync(cert),
        };
        get(options, (response) => resolve(response.resume().statusCode)).on("error", () =>
          resolve(),
        );
      });
    await until(async () => (await fromAfar("/play/health")) === 200);
    const lies = {
      origin: "https://other.example",
      "x-forwarded-for": "192.0.2.1",
      "x-forwarded-host": "other.example",
    };
    assert.equal(await fromAfar("/play/neon", lies), 403);
    await until(() => server.log.some((line) => line.includes("client=127.0.0.9")));

    // Not 127.0.0.1, which is an allowed origin whatever the proxy says.
    const url = "https://127.0.0.2/play";
    const { stdout } = await run(LANTERNFISH, ["check", url, "--ca", cert, "--timeout", "20"]);
    assert.equal(stdout.match(/^ok/gm).length, 6, stdout);
    assert.match(stdout, /ok +DTLS/);

    const demo = await openPage(t, url, { viewport: { width: 640, height: 480 } });
    await fill(demo, "#name", "Ann");
    await demo.click("#create");
    await demo.waitForSelector("#players tr");
    assert.match(await demo.$eval("#invite", (link) => link.href), /\/play\/#\w{6}$/);
    const status = await openPage(t, `${url}/status#token=secret`);
    await until(async () => /Ann host.*wss/.test(await textOf(status, "#members")));
  });
});

test("check names a host that is not in DNS, which this namespace cannot reach", async () => {
  await assert.rejects(run(LANTERNFISH, ["check", "https://lanternfish.invalid"]), {
    stdout: /misspelt/,
  });
});

test("systemd accepts the unit", async (t) => {
  const unit = `${scratch(t)}/lanternfish.service`;
  writeFileSync(
    unit,
    source("docs/deploy/lanternfish.service").replace("/usr/local/bin/lanternfish", LANTERNFISH),
  );
  const { stdout, stderr } = await run("systemd-analyze", ["verify", unit]);
  assert.doesNotMatch(stdout + stderr, /lanternfish/);
});

test("the Dockerfile's environment listens everywhere, but not in plaintext unasked", async () => {
  const env = Object.fromEntries(
    [...source("Dockerfile").matchAll(/^ENV (\w+)=(.*)/gm)].map((it) => it.slice(1)),
  );
  await assert.rejects(run(LANTERNFISH, ["--validate-config"], { env }), /--allow-plaintext/);
  const { stdout } = await run(LANTERNFISH, ["--print-config", "--allow-plaintext"], { env });
  const { udp, http } = JSON.parse(stdout).listen;
  assert.deepEqual([udp, http], ["0.0.0.0:7777", "0.0.0.0:3536"]);
});
