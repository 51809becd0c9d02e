// Games outlive the server: one room of every kind of player, through SIGTERM and SIGKILL.

import { once } from "node:events";
import { inEachBrowser } from "./support/browsers.js";
import { startMixedRoom } from "./support/mixed_room.js";
import { DRIVERS, scratch, startServer, timed } from "./support/system.js";

inEachBrowser("a game outlives its server", 4, (test) => {
  for (const [driver, encrypted] of DRIVERS.flatMap((it) => [
    [it, true],
    [it, false],
  ])) {
    const datagrams = encrypted ? "dtls" : "udp";
    test(`a browser and native players, on ${datagrams} and a WebSocket (${driver})`, async (t) => {
      let server = await startServer(t, { driver, encrypted, flags: ["--state", scratch(t)] });
      const room = await startMixedRoom(t, server, [server.udp]);
      for (const signal of ["SIGTERM", "SIGKILL"]) {
        await room.setProperty(signal);
        const began = performance.now();
        server.child.kill(signal);
        await once(server.child, "exit");
        timed(t, `${signal}: the server had exited`, performance.now() - began, 1000);
        server = await server.startAgain();
        await room.playsOn();
        timed(t, `${signal}: all heard each other`, performance.now() - began, 2000);
        await room.hasPaths();
        timed(t, `${signal}: all had their paths`, performance.now() - began, 2000);
        await room.admitsNewcomer(signal);
      }
      await room.finish();
    });
  }
});
