// One player's way to the server, which a test can break.

import { once } from "node:events";
import { connect, createServer } from "node:net";
import { firewall } from "./system.js";

let proxies = 0;

export async function startProxy(t, server) {
  // Firefox dials one WebSocket at a time to an address, so one test's outage would delay another.
  const address = `127.0.0.${10 + (proxies++ % 200)}`;
  const open = new Map();
  const proxy = createServer((client) => {
    client.on("error", () => {});
    client.once("data", (request) => {
      const [, route] = request.toString().split(" ");
      if (way.refused?.test(route)) return client.resetAndDestroy();
      const upstream = connect(server.port, "127.0.0.1").on("error", () => client.destroy());
      open.set(client, { upstream, route });
      client.on("close", () => open.delete(client) && upstream.end());
      upstream.write(request);
      client.pipe(upstream).pipe(client);
    });
  });
  await once(proxy.listen(0, address), "listening");
  const { port } = proxy.address();
  const way = {
    url: `http://${address}:${port}/`,
    /** Resets the connections to these routes. */
    cut(routes = /./) {
      for (const [client, { upstream, route }] of open) {
        if (routes.test(route)) for (const socket of [client, upstream]) socket.destroy();
      }
    },
    /** Resets them, and refuses new ones until the result is called. */
    refuse(routes = /./) {
      way.refused = routes;
      way.cut(routes);
      return () => delete way.refused;
    },
    /** Drops every packet until the result is called. */
    vanish: () => firewall(t, `tcp dport ${port} drop`, `tcp sport ${port} drop`).remove,
  };
  t.after(() => {
    way.cut();
    proxy.close();
  });
  return way;
}
