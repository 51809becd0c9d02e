import assert from "node:assert/strict";
import { inEachBrowser } from "./support/browsers.js";
import { openClient } from "./support/players.js";
import { DRIVERS, expectEventually, start, startServer, until } from "./support/system.js";

async function hostedByStockLibrary(t, driver) {
  const server = await startServer(t, { driver });
  const host = start(t, process.env.NEON_PYTHON, ["stock_host.py", `127.0.0.1:${server.udp}`]);
  const page = await openClient(t, server.url());
  await page.evaluate(() => {
    window.sockets = [];
    window.WebSocket = class extends WebSocket {
      constructor(url) {
        super(url);
        sockets.push(this);
      }
    };
    window.join = async (name, options) => {
      const session = await lanternfish.joinSession({
        server: entry.server,
        session: 42,
        name,
        ...options,
      });
      inbox[name] = [];
      session.on("packet", ({ from, type, text }) => inbox[name].push([from, type, text]));
      session.on("close", (error) => events.push(error?.code));
      return session;
    };
  });
  // The host may not have registered yet.
  await until(() =>
    page.evaluate(async () => {
      window.session = await join("Zoë", { reliableTypes: [0x20] }).catch(() => undefined);
      return window.session?.id;
    }),
  );
  return { server, host, page };
}

inEachBrowser("a plain Neon session", 2, (test) => {
  for (const driver of DRIVERS) {
    test(`a browser plays in a session hosted by the stock Python library (${driver})`, async (t) => {
      const { server, host, page } = await hostedByStockLibrary(t, driver);
      const answers = () => page.evaluate(() => inbox.Zoë);
      await host.line(/joined 2 Zoë/);
      await page.evaluate(() => session.send(1, 0x10, "hello"));
      await expectEventually(answers, [[1, 0x10, "HELLO"]]);
      await expectEventually(() => page.evaluate(() => session.config), {
        version: 1,
        tickRate: 60,
        maxPacketSize: 1200,
      });
      await until(() => page.evaluate(() => session.roundTrip !== null));
      const refusal = await page.evaluate(() => join("Zoë").catch((error) => error.code));
      assert.equal(refusal, "DENIED");

      await page.evaluate(() => {
        session.on("connection", (isUp) => isUp && session.send(1, 0x11, "again"));
        for (const socket of sockets) socket.close();
      });
      await expectEventually(async () => (await answers())[1], [1, 0x11, "AGAIN"]);
      assert.equal(await page.evaluate(() => session.id), 2);

      server.child.kill("SIGTERM");
      await until(() => server.log.some((line) => line.includes("draining")));
      server.child.kill("SIGTERM");
      await expectEventually(() => page.evaluate(() => events), ["SESSION_ENDED"]);
    });
  }

  test("a reliable packet type arrives once, although its first copy and an ACK are lost", async (t) => {
    const { page } = await hostedByStockLibrary(t, "mio");
    await page.evaluate(async () => {
      const other = await join("Other", { reliableTypes: [0x20] });
      const [send, toLose] = [WebSocket.prototype.send, [0x20, 0x0e]];
      window.acks = 0;
      WebSocket.prototype.send = function (packet) {
        const [type, isBetweenClients] = [packet[3], packet[7] > 1];
        if (isBetweenClients && type === toLose[0]) return void toLose.shift();
        if (isBetweenClients && type === 0x0e) window.acks++;
        send.call(this, packet);
      };
      session.send(other.id, 0x20, "once");
    });
    await until(() => page.evaluate(() => acks > 0));
    assert.deepEqual(await page.evaluate(() => inbox.Other), [[2, 0x20, "once"]]);
  });
});
