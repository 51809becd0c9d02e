/* global Bun */
// Bun's publish/subscribe: it passes each message to the rest of its room, and parses nothing.
Bun.serve({
  hostname: "127.0.0.1",
  port: Number(Bun.argv[2]),
  fetch(request, server) {
    server.upgrade(request, { data: new URL(request.url).search });
  },
  websocket: {
    open(socket) {
      socket.subscribe(socket.data);
    },
    message(socket, message) {
      socket.publish(socket.data, message);
    },
  },
});
