// Players on bare sockets: cheap enough to have a thousand, and each as slow or silent as wanted.

import { createSocket } from "node:dgram";
import { once } from "node:events";
import WebSocket from "ws";
import { concat, encode, Type, u32, u64 } from "../../../cli/web/client/packet.js";

const HOST_REGISTER = 0x06;

/** Asks to join `test/CODE`, and gives the socket with the `answer`'s type. */
export async function joinRoom(t, server, code, name, { from, member, ...fields } = {}) {
  const socket = new WebSocket(`ws://127.0.0.1:${server.port}/v3/ws`, { localAddress: from });
  t.after(() => socket.terminate());
  await once(socket, "open");
  socket.on("error", () => {});
  const next = (...types) =>
    new Promise((resolve) =>
      socket.on("message", (text) => {
        const message = JSON.parse(text);
        if (types.includes(message.type)) resolve(message);
      }),
    );
  const send = (type, data) => socket.send(JSON.stringify({ type, data }));
  const [answer, ticket] = [next("RoomJoined", "RoomJoinFailed"), member && next("RelayTicket")];
  if (member) {
    const hello = { app_id: "default", protocol_version: 3, requested_capabilities: ["crossplay"] };
    send("Authenticate", hello);
  }
  const join = () =>
    send("JoinRoom", { game_name: "test", room_code: code, player_name: name, ...fields });
  join();
  return { socket, send, next, join, answer: (await answer).type, ticket: (await ticket)?.data };
}

/** A Neon peer on UDP that answers pings after `delay` ms, or never if that is null. */
async function openPeer(t, server, id, from) {
  const socket = createSocket("udp4");
  await once(socket.bind(0, from), "listening");
  const peer = {
    delay: 0,
    isOpen: true,
    send: (type, destination, payload, sender = id) =>
      peer.isOpen &&
      socket.send(encode({ type, sender, destination }, payload), server.udp, "127.0.0.1"),
    /** Sends a request, and gives whether it was accepted. */
    ask(type, destination, fields) {
      peer.send(type, destination, concat(fields));
      return once(socket, "message").then(([bytes]) => bytes[3] === Type.CONNECT_ACCEPT);
    },
  };
  t.after(() => {
    if (peer.delay !== null) peer.send(Type.DISCONNECT_NOTICE, 0, []);
    peer.isOpen = false;
    setImmediate(() => socket.close());
  });
  socket.on("message", (bytes) => {
    if (bytes[3] !== Type.PING || bytes[6] !== 0 || peer.delay === null) return;
    setTimeout(() => peer.send(Type.PONG, 0, bytes.subarray(8)), peer.delay);
  });
  return peer;
}

export async function hostSession(t, server, session, from) {
  const peer = await openPeer(t, server, 1, from);
  const isAccepted = await peer.ask(HOST_REGISTER, 0, [u32(session), u64(1n)]);
  return Object.assign(peer, { isAccepted });
}

/** Takes a member's seat in its room's session, and keeps it from going away. */
export async function takeSeat(t, server, { ticket: { token, session_id, client_id } }) {
  const peer = await openPeer(t, server, client_id);
  await peer.ask(Type.RECONNECT_REQUEST, 1, [u64(BigInt(token)), u32(session_id), [client_id]]);
  const timer = setInterval(() => peer.send(Type.PING, client_id, new Uint8Array(8)), 500);
  t.after(() => clearInterval(timer));
  return peer;
}
