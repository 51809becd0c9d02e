// Games outlive their node: three nodes behind HAProxy, with the manual's configuration and TLS.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { get } from "node:https";
import { inEachBrowser } from "./support/browsers.js";
import { startMixedRoom } from "./support/mixed_room.js";
import {
  DRIVERS,
  makeCertificate,
  scratch,
  start,
  startServer,
  timed,
  until,
} from "./support/system.js";

const CONFIG = {
  listen: { proxy_protocol: true },
  security: { trusted_proxies: ["127.0.0.1"], require_metrics_auth: false },
  server: { drain_grace_secs: 1 },
};
/** The namespace is these tests' own, and the system chooses no port this low. */
let nextPort = 4000;

/** The broker, and the nodes. Tickets send each player's datagrams to the node of its WebSocket. */
async function startSite(t, driver) {
  const folder = scratch(t);
  const [broker, port] = [nextPort++, nextPort++];
  start(t, "nats-server", `-a 127.0.0.1 -p ${broker} -js -sd ${folder}`.split(" "));
  const certificate = makeCertificate(folder);
  const flags = ["--nats", `nats://127.0.0.1:${broker}`, "--workers", "1"];
  const node = () => startServer(t, { driver, config: CONFIG, certificate, flags });
  const nodes = await Promise.all([0, 1, 2].map(node));
  // Each node also has a port of its own at the balancer, for its metrics.
  const ports = nodes.map(() => nextPort++);
  const servers = nodes.map((it, at) => `server node${at} 127.0.0.1:${it.port}`);
  const settings = readFileSync(new URL("../../docs/deploy/haproxy.cfg", import.meta.url), "utf8")
    .replace("bind :443", `bind :${port}\nlog stdout format raw local0 notice`)
    .replace(/server one .*/, servers.join("\n"));
  const own = servers.map((it, at) => `listen own${at}\nbind :${ports[at]}\n${it} send-proxy-v2\n`);
  writeFileSync(`${folder}/haproxy.cfg`, settings + own.join(""));
  const haproxy = start(t, "haproxy", ["-f", `${folder}/haproxy.cfg`]);

  const read = (at, path) =>
    new Promise((resolve) => {
      const options = { host: "127.0.0.1", port: ports[at], path, agent: false };
      get({ ...options, ca: readFileSync(certificate.cert) }, async (response) =>
        resolve(response.statusCode === 200 && (await response.toArray()).join("")),
      ).on("error", () => resolve(false));
    });
  const isUsed = async (at) =>
    (await read(at, "/readyz")) !== false &&
    !haproxy.lines.findLast((it) => it.includes(`/node${at} is `))?.includes("is DOWN");
  await until(async () => (await Promise.all([0, 1, 2].map(isUsed))).every(Boolean));
  return {
    nodes,
    pin: nodes[0].pin,
    url: (host = "127.0.0.1") => `https://${host}:${port}/`,
    owns: async (at) => /cluster_names 1/.test(await read(at, "/metrics")),
    async replace(at) {
      nodes[at] = await nodes[at].startAgain();
      await until(() => isUsed(at));
    },
  };
}

inEachBrowser("a game outlives its node", 4, (test) => {
  for (const driver of DRIVERS) {
    test(`a rolling restart, and then the owner's death (${driver})`, async (t) => {
      const site = await startSite(t, driver);
      const ports = site.nodes.map((it) => it.udp);
      const room = await startMixedRoom(t, site, ports);
      for (const at of [0, 1, 2]) {
        const { child } = site.nodes[at];
        await room.setProperty(`restart ${at}`);
        child.kill("SIGTERM");
        assert.deepEqual(await once(child, "exit"), [0, null]);
        await room.playsOn();
        await site.replace(at);
        await room.hasPaths();
      }

      await room.setProperty("death");
      const owner = (await Promise.all([0, 1, 2].map(site.owns))).indexOf(true);
      const began = performance.now();
      site.nodes[owner].child.kill("SIGKILL");
      await once(site.nodes[owner].child, "exit");
      await room.playsOn();
      timed(t, "after the owner's death all heard each other", performance.now() - began, 10_000);
      await room.hasPaths();
      await room.admitsNewcomer("death");
      await room.finish();
    });
  }
});
