// Debian's Chromium and Firefox, and tests that run in each.

import assert from "node:assert/strict";
import { networkInterfaces } from "node:os";
import { after, describe, test } from "node:test";
import puppeteer from "puppeteer-core";
import { DEADLINE_MS } from "./system.js";

const BROWSERS = process.env.BROWSERS.split(" ");
/** Firefox reports these as errors of the page, although no script failed. */
const NETWORK_NOTICE = /connection to.* wss?:|^WebRTC: ICE failed|^Cross-Origin Request Blocked/;
/** On a network the browsers keep their defaults, and hide their addresses behind mDNS names. */
const isOnLoopback = () => Object.keys(networkInterfaces()).length === 1;
const settings = (onLoopback) => ({
  chromium: {
    browser: "chrome",
    executablePath: process.env.CHROMIUM,
    args: [
      // The network namespace makes every user root, for whom Chromium has no sandbox.
      "--no-sandbox",
      "--disable-gpu",
      "--disable-quic",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.*, EXCLUDE 198.18.*",
      ...(onLoopback
        ? ["--allow-loopback-in-peer-connection", "--disable-features=WebRtcHideLocalIpsWithMdns"]
        : []),
    ],
  },
  firefox: {
    browser: "firefox",
    executablePath: process.env.FIREFOX,
    extraPrefsFirefox: {
      "media.peerconnection.ice.loopback": onLoopback,
      "media.peerconnection.ice.obfuscate_host_addresses": !onLoopback,
      "media.peerconnection.ice.tcp": false,
      // Without the permission, Firefox gathers candidates only on the default route.
      "permissions.default.microphone": Number(onLoopback),
      "dom.ipc.processPrelaunch.enabled": false,
      // Each tab stands for a player's front tab. Puppeteer does the same for Chromium by itself.
      "dom.min_background_timeout_value": 0,
      "dom.min_background_timeout_value_without_budget_throttling": 0,
      "dom.timeout.enable_budget_timer_throttling": false,
      "dom.ipc.processPriorityManager.enabled": false,
    },
  },
});

/** A file may add to these before it opens a page. */
export const launchOptions = { acceptInsecureCerts: true, timeout: 3 * DEADLINE_MS };
const launch = (name) => puppeteer.launch({ ...settings(isOnLoopback())[name], ...launchOptions });

const shared = {};
after(() => Promise.all(Object.values(shared).map(async (it) => (await it).close())));

/**
 * A suite whose tests run in each browser, `concurrency` at a time. `define` is given a function
 * like `test`, and each test's `t.browser` names its browser.
 */
export function inEachBrowser(title, concurrency, define) {
  describe(title, { concurrency }, () =>
    define((name, run) => {
      for (const browser of BROWSERS) {
        test(`${name} [${browser}]`, (t) => run(Object.assign(t, { browser })));
      }
    }),
  );
}

let lastChange = Promise.resolve();

/**
 * Opens and closes pages one at a time. Many that open at once would starve the players of the
 * tests beside them, and Firefox fails to open a page if the one that had the focus closes meanwhile.
 */
function inTurn(change) {
  const result = lastChange.then(change);
  lastChange = result.catch(() => {});
  return result;
}

/** A page of its own browser context. A script error or a breach of its policy fails the test. */
export const openPage = (t, url, options = {}) => inTurn(() => openInNewContext(t, url, options));

export const closePage = (page) => inTurn(() => page.close());

/** Firefox gives a new tab's process only 100 ms to attach, so on a busy machine this can fail. */
async function openTab(t, url, attempts = 5) {
  shared[t.browser] ??= launch(t.browser);
  const context = await (await shared[t.browser]).createBrowserContext();
  t.after(() => inTurn(() => context.browser().connected && context.close()));
  // Without the permission, Chromium gathers no candidates on loopback.
  if (t.browser === "chromium" && isOnLoopback())
    await context.overridePermissions(url, ["microphone"]);
  return context.newPage().catch((error) => {
    if (attempts === 1) throw error;
    t.diagnostic(`a tab did not open, and is opened again: ${error.message.split("\n")[0]}`);
    return openTab(t, url, attempts - 1);
  });
}

async function openInNewContext(t, url, { viewport, preload }) {
  const page = await openTab(t, url);
  page.setDefaultTimeout(DEADLINE_MS);
  if (viewport) await page.setViewport(viewport);
  if (preload) await page.evaluateOnNewDocument(preload);
  const errors = [];
  page.on("pageerror", ({ message }) => NETWORK_NOTICE.test(message) || errors.push(message));
  page.on(
    "console",
    (line) => /Security.Policy|Trusted/.test(line.text()) && errors.push(line.text()),
  );
  t.after(() => assert.deepEqual(errors, []));
  await page.goto(url);
  return page;
}

export const textOf = (page, selector) =>
  page.evaluate((it) => document.querySelector(it)?.textContent ?? "", selector);

/** Replaces a field's text, as a paste over all of it would. */
export async function fill(page, selector, text) {
  await page.waitForSelector(selector, { visible: true });
  await page.$eval(
    selector,
    (field, text) => {
      field.focus();
      field.select();
      document.execCommand(text ? "insertText" : "delete", false, text);
    },
    text,
  );
}
