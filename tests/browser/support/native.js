// The native client, behind a program that takes commands and prints events.

import { numbers } from "./players.js";
import { start, until } from "./system.js";

export async function startNative(t, url, name, flags = [], game = "test", command = []) {
  const args = [url.replace("http", "ws"), game, name, ...flags];
  const player = start(t, `${process.env.BINARIES}/player`, args, command);
  const events = (kind) =>
    player.lines.map((line) => JSON.parse(line)).filter((it) => it.event === kind);
  await player.line(/"joined"|"closed"/);
  const [{ code, me: id } = {}] = events("joined");
  const path = () => events("path").at(-1)?.path;
  /** To the first peer, once there is one. */
  const peerPath = () => events("peer_path").at(-1)?.path ?? (events("peer_joined")[0] && "relay");
  const heard = (id) =>
    events("message")
      .filter((it) => it.from === id)
      .map((it) => it.text);
  /** Gives a command, and waits for the next event of a kind. */
  const answer = (command, kind) => {
    const index = events(kind).length;
    player.tell(command);
    return until(() => events(kind)[index]);
  };
  return { ...player, events, code, id, path, peerPath, heard, answer };
}

/** As `countAloud` does for a page. */
export function countNatively(t, player) {
  let count = 0;
  const timer = setInterval(() => player.tell(`send ${count++}`), 20);
  t.after(() => clearInterval(timer));
  return () => clearInterval(timer) ?? numbers(count);
}
