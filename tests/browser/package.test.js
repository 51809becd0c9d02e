import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { scratch } from "./support/system.js";

test("the npm package imports, with its types", (t) => {
  const folder = scratch(t);
  const run = (...command) =>
    execFileSync(command[0], command.slice(1), { cwd: folder, encoding: "utf8" });
  const source = new URL("../../cli/web/", import.meta.url).pathname;
  writeFileSync(`${folder}/package.json`, '{"type": "module"}');
  const tarball = run("npm", "pack", "--silent", source).trim();
  run("npm", "install", "--offline", "--silent", `./${tarball}`);
  assert(!existsSync(`${folder}/node_modules/lanternfish/demo`));
  const names = run(
    "node",
    "-e",
    'import("lanternfish").then((it) => console.log(Object.keys(it).join()))',
  );
  assert.equal(
    names.trim(),
    "LanternfishError,createRoom,joinOrCreateRoom,joinRoom,joinSession,listRooms,quickMatch,resumeRoom",
  );
  writeFileSync(
    `${folder}/game.ts`,
    `import { createRoom } from "lanternfish";
    const room = await createRoom({ server: ".", game: "chess", name: "Ann" });
    room.on("message", ({ from, text }) => room.send(from, text.trim()));
    await room.setProperties({ map: room.me.properties.vote }, { expected: { map: null } });
    // @ts-expect-error
    room.on("massage", () => {});`,
  );
  run(`${source}node_modules/.bin/tsc`, "--strict", "--noEmit", "--module", "nodenext", "game.ts");
});
