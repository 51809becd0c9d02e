import assert from "node:assert/strict";
import { fill, inEachBrowser, openPage, textOf } from "./support/browsers.js";
import { expectEventually, start, startServer, until } from "./support/system.js";

const SMALL = { viewport: { width: 640, height: 360 } };

async function dive(t, url, name) {
  const page = await openPage(t, url, SMALL);
  await fill(page, "#name", name);
  await page.click("#dive");
  return page;
}

/** The table's rows, by player. */
function players(page) {
  return page.$$eval("#players tr", (rows) =>
    Object.fromEntries(
      rows.map((row) => {
        const [name, path, roundTrip, score] = [...row.cells].map((cell) => cell.textContent);
        return [name, { path, roundTrip, score: Number(score), isHost: row.className === "host" }];
      }),
    ),
  );
}

/** Swims about until the player's score, as `watcher` sees it, is above `score`. */
async function eat(page, name, watcher, score) {
  let steps = 0;
  await until(async () => {
    const leg = Math.floor(steps++ / 12);
    await page.mouse.move(40 + ((leg * 373) % 560), 90 + ((leg * 83) % 190));
    return (await players(watcher))[name]?.score > score;
  });
}

inEachBrowser("the demo", 2, (test) => {
  test("two tabs play the demo, and it survives its host", async (t) => {
    const server = await startServer(t);
    const ann = await dive(t, server.url(), "Ann");
    await ann.waitForSelector("#hud:not([hidden]) #code");
    assert.match(await textOf(ann, "#code"), /^\w{6}$/);
    const bo = await dive(t, await ann.$eval("#invite", (link) => link.href), "Bo");
    await until(async () => (await players(bo)).Ann?.path === "WebRTC");
    await until(async () => /^[\d.]+ ms$/.test((await players(bo)).Ann.roundTrip));
    await eat(bo, "Bo", ann, 0);

    const markup = '<img src=x onerror="alert(1)"> &amp;';
    await fill(bo, "#say", markup);
    await bo.keyboard.press("Enter");
    await expectEventually(() => textOf(ann, "#log li:last-child"), `Bo${markup}`);

    const { score } = (await players(ann)).Bo;
    await ann.close();
    await until(async () => (await players(bo)).Bo.isHost);
    assert((await players(bo)).Bo.score >= score);
    await eat(bo, "Bo", bo, (await players(bo)).Bo.score);
  });

  test("the native example joins the demo, and runs it when the browser host has gone", async (t) => {
    const server = await startServer(t);
    const ann = await dive(t, server.url(), "Ann");
    const code = await until(() => textOf(ann, "#code"));
    start(t, `${process.env.BINARIES}/examples/demo_bot`, [code, server.url(), "Bot"]);
    await until(async () => (await players(ann)).Bot?.score > 0);
    const { path, score } = (await players(ann)).Bot;
    assert.equal(path, "Relay");

    await ann.close();
    const bo = await dive(t, `${server.url()}#${code}`, "Bo");
    await until(async () => (await players(bo)).Bot?.isHost);
    await until(async () => (await players(bo)).Bot.score >= score);
    await eat(bo, "Bo", bo, 0);
  });

  test("the demo says what is wrong with a code, under a strict policy", async (t) => {
    const server = await startServer(t);
    const page = await dive(t, `${server.url()}#000000`, "Ann");
    assert.match(await until(() => textOf(page, "#problem")), /room/);
    const policy = (await fetch(server.url())).headers.get("content-security-policy");
    assert.match(policy, /^default-src 'none'/);
    assert.doesNotMatch(policy, /unsafe|\*/);
  });
});
