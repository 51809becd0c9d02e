// The manual's first pages: their code is that of programs which run here.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { test } from "node:test";
import { inEachBrowser, openPage, textOf } from "./support/browsers.js";
import {
  LANTERNFISH,
  makeCertificate,
  scratch,
  start,
  startServer,
  until,
} from "./support/system.js";

const DOCS = new URL("../../docs/", import.meta.url);
const read = (path) => readFileSync(new URL(path, DOCS), "utf8");
const blocks = (page, language) =>
  Array.from(read(page).matchAll(RegExp(`\`\`\`${language}\n([^]*?)\n\`\`\``, "g")), (it) => it[1]);

test("the guides quote their programs", () => {
  const unindented = (text) => text.replace(/^ +/gm, "");
  for (const [page, language, program] of [
    ["make-a-game.md", "js", "game/index.html"],
    ["make-a-game.md", "rust", "../runtime-mio/examples/click_race.rs"],
    ["ggrs.md", "rust", "../engines/ggrs/examples/rollback.rs"],
    ["bevy.md", "rust", "../engines/bevy/examples/replicate.rs"],
  ]) {
    const quotes = blocks(page, language).flatMap((block) => block.split("\n\n"));
    assert(quotes.length > 0);
    for (const quote of quotes)
      assert(unindented(read(program)).includes(unindented(quote)), quote);
  }
});

test("every link in the manual leads somewhere", () => {
  const anchorOf = (title) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-");
  for (const page of ["../README.md", ...readdirSync(DOCS).filter((it) => it.endsWith(".md"))]) {
    for (const [, link] of read(page).matchAll(/\]\((?!https?:)([^) ]+)\)/g)) {
      const target = new URL(link, new URL(page, DOCS));
      assert(existsSync(target), `${page} links to ${link}`);
      const titles = target.hash ? [...read(target).matchAll(/^#+ (.*)/gm)] : [];
      const isFound = titles.some(([, title]) => `#${anchorOf(title)}` === target.hash);
      assert(!target.hash || isFound, `${page} links to ${link}`);
    }
  }
});

test("the guide's settings serve a game", async (t) => {
  const folder = scratch(t);
  const { cert, key } = makeCertificate(folder);
  const settings = blocks("make-a-game.md", "toml").at(-1);
  const file = `${folder}/lanternfish.toml`;
  const paths = { "fullchain.pem": cert, "privkey.pem": key, '"games"': `"${folder}/games"` };
  writeFileSync(
    file,
    settings.replace(/\w+\.pem|"games"/g, (it) => paths[it]),
  );
  const server = start(t, LANTERNFISH, ["--config", file, "--udp", "0", "--http", "0"]);
  const [, port] = await server.line(/Rooms.*:(\d+)/);
  const url = `https://127.0.0.1:${port}`;
  execFileSync(LANTERNFISH, ["check", url, "--ca", cert, "--origin", "https://game.example"]);
});

/** Serves a page that names the default server, with this one in its place. */
async function serve(t, html, server) {
  const site = createServer((_, response) => {
    response.writeHead(200, { "content-type": "text/html" });
    response.end(html.replaceAll("http://localhost:3536", server.url().slice(0, -1)));
  });
  await once(site.listen(0, "127.0.0.1"), "listening");
  t.after(() => site.close().closeAllConnections());
  return `http://127.0.0.1:${site.address().port}/`;
}

const shows = (page, selector, text) =>
  until(async () => (await textOf(page, selector)).includes(text));

inEachBrowser("the manual", 1, (test) => {
  test("the README's lines meet, talk and change host", async (t) => {
    const [code] = blocks("../README.md", "js");
    assert(code.split("\n").filter(Boolean).length <= 10);
    const log = "console.log = (...words) => document.body.append(words.join(' '), ';')";
    const html = `<body><script>${log}</script><script type="module">${code}; window.room = room</script>`;
    const url = await serve(t, html, await startServer(t));
    const first = await openPage(t, url);
    await until(() => first.evaluate(() => window.room?.isHost));
    const second = await openPage(t, url);
    await shows(first, "body", "Ada says hello;");
    await shows(second, "body", "Ada says welcome;");
    await first.evaluate(() => room.leave());
    await shows(second, "body", "I am the host now, at level 3;");
  });

  test("a click race goes on through a reload, two changes of host and a restart", async (t) => {
    const server = await startServer(t, { flags: ["--state", scratch(t)] });
    const url = await serve(t, read("game/index.html"), server);
    const click = (page) => page.$eval("#button", (button) => button.click());
    const open = async (name) => {
      const page = await openPage(t, `${url}?name=${name}`);
      await shows(page, "#board", name);
      return page;
    };
    const ann = await open("Ann");
    const program = `${process.env.BINARIES}/examples/click_race`;
    const ferris = start(t, program, ["Ferris", server.url()]);
    await ferris.line(/^Room /);
    const bob = await open("Bob");
    ferris.tell("");
    for (const page of [ann, bob]) await click(page);
    for (const page of [ann, bob]) await shows(page, "#notice", "Click!");
    await ferris.line(/^Click!/);

    ferris.tell("\n");
    for (const page of [ann, bob, bob, bob]) await click(page);
    for (const score of ["Ann: 1 (host)", "Ferris: 2", "Bob: 3"]) await shows(bob, "#board", score);
    await ferris.line(/^Bob: 3/);
    await bob.reload();
    await shows(bob, "#board", "Bob: 3");

    await ann.goto("about:blank");
    await shows(bob, "#board", "Ferris: 2 (host)");
    await click(bob);
    await shows(bob, "#board", "Bob: 4");

    server.child.kill("SIGTERM");
    await once(server.child, "exit");
    await server.startAgain();
    // A host that is not yet sure of its role ignores clicks.
    await until(async () => (await textOf(bob, "#notice")).includes("won by Bob") || click(bob));
    await ferris.line(/^Won by "Bob"/);

    ferris.child.kill("SIGKILL");
    await shows(bob, "#board", "Bob: 10 (host)");
  });
});
