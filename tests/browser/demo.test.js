// The demo's flows, as a player goes through them. SCREENSHOTS=FOLDER saves pictures of them.

import assert from "node:assert/strict";
import { closePage, fill, inEachBrowser, openPage, textOf } from "./support/browsers.js";
import { startProxy } from "./support/proxy.js";
import { expectEventually, start, startServer, until } from "./support/system.js";

const DESKTOP = { width: 1200, height: 675 };
const PHONE = { width: 390, height: 664 };
const PHONE_SIDEWAYS = { width: 740, height: 340 };

async function open(t, url, name, viewport = PHONE_SIDEWAYS) {
  const page = await openPage(t, url, {
    viewport,
    preload: `(${drawLess})(${!process.env.SCREENSHOTS})`,
  });
  await shown(page, "#name");
  await fill(page, "#name", name);
  return page;
}

/** Without a graphics card, the pages would spend both processors on painting. */
function drawLess(isBlank) {
  window.requestAnimationFrame = (draw) => setTimeout(() => draw(performance.now()), 200);
  for (const name of isBlank ? ["fill", "fillRect", "stroke", "drawImage"] : []) {
    CanvasRenderingContext2D.prototype[name] = () => {};
  }
}

/** Makes the page's `scene` and `game` globals. */
const lookInside = (page) =>
  page.evaluate(async () => {
    const { Scene } = await import("./demo/scene.js");
    const { draw } = Scene.prototype;
    await new Promise((resolve) => {
      Scene.prototype.draw = function (game, now) {
        Scene.prototype.draw = draw;
        this.draw(game, now);
        resolve(void Object.assign(window, { scene: this, game }));
      };
    });
  });

/** Puppeteer's own waits need painted frames, which a busy machine gives late. */
const shown = (page, selector) =>
  until(() =>
    page.evaluate((it) => {
      const box = document.querySelector(it)?.getBoundingClientRect();
      return box?.width > 0 && [box.x + box.width / 2, box.y + box.height / 2].map(Math.round);
    }, selector),
  );
const click = async (page, selector) =>
  page.mouse.click(...(await shown(page, `${selector}:enabled`)));

/** Opens the demo and enters a room by a button. */
async function dive(t, url, name, button, viewport) {
  const page = await open(t, url, name, viewport);
  await click(page, button);
  await shown(page, "#hud");
  return Object.assign(page, { code: await textOf(page, "#code") });
}

/** What a page shows of each player, by name. */
const players = (page) =>
  page.$$eval("#players tr", (rows) =>
    Object.fromEntries(
      rows.map((row) => {
        const [name, path, roundTrip, score] = [...row.cells].map((cell) => cell.textContent);
        const [isHost, hue] = [row.classList.contains("host"), row.style.getPropertyValue("--hue")];
        return [name, { path, roundTrip, score: Number(score), isHost, hue }];
      }),
    ),
  );
const inPhase = (page, phase) => page.waitForSelector(`#hud[data-phase="${phase}"]`);

/** Points at motes until `watcher` shows a score above `score`, and returns that. */
async function eat(page, name, watcher, score = 0) {
  await lookInside(page);
  return until(async () => {
    const mote = await page.evaluate(() => {
      const distance = ([, x, y]) => Math.hypot(x - game.mine.x, y - game.mine.y);
      return game.motes
        .toSorted((one, other) => distance(one) - distance(other))
        .map(([, x, y]) => scene.toScreen({ x, y }))
        .find(({ x, y }) => document.elementFromPoint(x, y)?.id === "sea");
    });
    if (mote) await page.mouse.move(Math.round(mote.x), Math.round(mote.y));
    const now = (await players(watcher))[name]?.score;
    return now > score && now;
  });
}

/** Checks that these are wholly on the screen and that none covers another. */
async function expectLayout(t, page, name, selectors) {
  const { width, height } = page.viewport();
  if (process.env.SCREENSHOTS) {
    await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${width}-${t.browser}.png` });
  }
  const boxes = await page.evaluate(
    (all) =>
      all.map((it) => ({ it, ...document.querySelector(it).getBoundingClientRect().toJSON() })),
    selectors,
  );
  for (const [index, box] of boxes.entries()) {
    const isShown = box.width > 0 && box.left >= 0 && box.top >= 0;
    assert(isShown && box.right <= width && box.bottom <= height, `${box.it} at ${width}`);
    for (const other of boxes.slice(index + 1)) {
      const isBeside = box.right <= other.left || other.right <= box.left;
      const isApart = isBeside || box.bottom <= other.top || other.bottom <= box.top;
      assert(isApart, `${box.it} covers ${other.it} at ${width}`);
    }
  }
}

inEachBrowser("the demo", 2, (test) => {
  test("strangers on a desktop and a phone play a timed round, and a rematch", async (t) => {
    const server = await startServer(t);
    const ann = await dive(t, server.url(), "Ann", "#match", DESKTOP);
    const bo = await dive(t, server.url(), "Bo", "#match", PHONE);
    assert.equal(bo.code, ann.code);
    await click(ann, '#lengths [value="15"]');
    await bo.waitForSelector('#lengths [value="15"][aria-pressed="true"]');
    for (const page of [ann, bo]) await click(page, "#ready");
    await until(async () => /^0:(0[1-9]|1[0-5])$/.test(await textOf(bo, "#clock")));
    // Strangers do not see each other's addresses.
    await until(async () => (await players(ann)).Bo.path === "Relay");
    await until(async () => /^[\d.]+ ms$/.test((await players(ann)).Bo.roundTrip));

    await inPhase(bo, "lobby");
    await expectEventually(() => textOf(bo, "#ready"), "Rematch");
    await until(async () => (await textOf(ann, "#result")) === (await textOf(bo, "#result")));
    assert.match(await textOf(bo, "#result"), /wins with|draw|Nobody scored/);
    for (const page of [ann, bo]) await click(page, "#ready");
    await bo.waitForSelector('#hud:not([data-phase="lobby"])');
    assert.equal(await textOf(bo, "#code"), ann.code);
  });

  test("a score and a colour outlive a drop, a reload, a newcomer and the host", async (t) => {
    const server = await startServer(t);
    const way = await startProxy(t, server);
    const ann = await dive(t, server.url(), "Ann", "#create");
    await click(ann, '#lengths [value="120"]');
    const link = await ann.$eval("#invite", (it) => it.href);
    assert.equal(link, `${server.url()}#${ann.code}`);
    const { hue } = (await players(ann)).Ann;
    const bo = await dive(t, `${way.url}#${ann.code}`, "Bo", "#join", PHONE);
    assert.equal((await players(bo)).Ann.hue, hue);
    await click(ann, "#ready");
    await click(ann, "#start");
    await inPhase(bo, "playing");
    const score = await eat(bo, "Bo", ann);
    for (const page of [ann, bo]) {
      await expectLayout(t, page, "round", ["#invitation", "#clock", "#scores", "#say"]);
    }

    const mend = way.refuse();
    await until(async () => /connection is lost/.test(await textOf(bo, "#warning")));
    await until(async () => (await players(ann)).Bo.path === "away");
    await eat(ann, "Ann", ann, (await players(ann)).Ann.score);
    mend();
    await expectEventually(() => textOf(bo, "#warning"), "");
    await bo.reload();
    await until(async () => (await players(bo)).Bo?.score >= score);

    await closePage(ann);
    await until(async () => (await players(bo)).Bo.isHost);
    assert((await players(bo)).Bo.score >= score);
    await eat(bo, "Bo", bo, (await players(bo)).Bo.score);
  });

  test("an open sea is listed, a private one is not, and every screen fits", async (t) => {
    const server = await startServer(t);
    const long = "Maximiliana Wolfeschlegelstein 🐟";
    const ann = await dive(t, server.url(), long, "#match");
    const bo = await dive(t, server.url(), "Bo", "#create");
    await click(bo, "#leave");
    await until(async () => (await textOf(bo, "#seas")) === `${long}’s sea1 of 8 · waiting`);
    for (const size of [DESKTOP, PHONE_SIDEWAYS, PHONE]) {
      await bo.setViewport(size);
      await expectLayout(t, bo, "home", ["h1", "#name", "#match", "#create", "#join", "#seas"]);
    }
    await click(bo, "#seas button");
    await expectEventually(() => textOf(bo, "#code"), ann.code);
    for (const size of [DESKTOP, PHONE_SIDEWAYS, PHONE]) {
      await bo.setViewport(size);
      await expectLayout(t, bo, "lobby", ["#invitation", "#lobby", "#scores", "#say"]);
    }
    assert((await bo.$eval("#field", (it) => it.clientHeight)) > 450);

    // A link that is pasted into a tab that shows the demo changes only the hash.
    await click(ann, "#leave");
    await click(ann, "#create");
    await until(async () => (await textOf(ann, "#kind")) === "Private game");
    await bo.evaluate((hash) => Object.assign(location, { hash }) && 0, await textOf(ann, "#code"));
    await until(async () => (await players(ann)).Bo);
  });

  test("chat stays text and apart from notices, and a draft leaves the arrow keys alone", async (t) => {
    const server = await startServer(t);
    const ann = await dive(t, server.url(), "Ann", "#create");
    const bo = await dive(t, `${server.url()}#${ann.code}`, "Bo", "#join");
    const log = () =>
      ann.$$eval("#log li", (all) => all.map((it) => [it.className, it.textContent]));
    const said = ['<img src=x onerror="alert(1)"> &amp;', "is the host now", "👩‍👩‍👧".repeat(200)];
    for (const text of [...said, "x".repeat(201)]) {
      await fill(bo, "#say", text);
      await bo.keyboard.press("Enter");
    }
    await expectEventually(log, [
      ["notice", "Bo dived in"],
      ...said.map((it) => ["said", `Bo ${it}`]),
    ]);
    assert.match(await bo.$eval("#say", (it) => it.validationMessage), /200 characters/);

    await lookInside(bo);
    // The key repeats as a held one does, since another test's new window releases it.
    await until(async () => {
      await bo.keyboard.down("ArrowUp");
      return bo.evaluate(() => game.mine.y < 20);
    });
  });

  test("a drain is shown, and after a restart a new game can be started", async (t) => {
    const first = await startServer(t);
    const ann = await dive(t, `${first.url()}#000000`, "Ann", "#create");
    first.child.kill("SIGTERM");
    await until(async () => /shuts down in 0:\d\d/.test(await textOf(ann, "#warning")));
    first.child.kill("SIGKILL");
    await until(() => first.child.signalCode);
    const second = await startServer(t, { port: first.port });
    assert.match(await until(() => textOf(ann, "#problem")), /restarted/);
    await fill(ann, "#wanted-code", ann.code);
    await click(ann, "#join");
    await until(async () => /room|code/.test(await textOf(ann, "#problem")));
    await click(ann, "#create");
    await shown(ann, "#hud");
    const policy = (await fetch(second.url())).headers.get("content-security-policy");
    assert.match(policy, /^default-src 'none'/);
    assert.doesNotMatch(policy, /unsafe|\*/);
  });

  test("the native example plays, and runs the round when the browser host has gone", async (t) => {
    const server = await startServer(t);
    const ann = await dive(t, server.url(), "Ann", "#create");
    start(t, `${process.env.BINARIES}/examples/demo_bot`, [ann.code, server.url(), "Bot"]);
    await until(async () => (await players(ann)).Bot);
    await click(ann, "#ready");
    await until(async () => (await players(ann)).Bot.score > 0);
    await until(async () => (await players(ann)).Bot.path === "Direct");
    const { score } = (await players(ann)).Bot;

    await click(ann, "#leave");
    await fill(ann, "#wanted-code", `${server.url()}#${ann.code}`);
    await click(ann, "#join");
    await until(async () => (await players(ann)).Bot?.isHost);
    await until(async () => (await players(ann)).Bot.score > score);
    await eat(ann, "Ann", ann);
  });
});
