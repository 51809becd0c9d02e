// Kicking, banning and closing through the API, each after a confirmation.

import { byId } from "../dom.js";
import { fill, tag } from "./render.js";
import { request } from "./server.js";

/**
 * @typedef {{game?: string, code?: string, session?: number, player?: string, name?: string,
 *   user?: string, address?: string}} Target
 */
/** @typedef {[method: string, path: string, body?: object]} Call */
/**
 * @typedef {object} Action
 * @property {string} question
 * @property {string} effect
 * @property {Record<string, (reason?: string) => Call>} choices
 */

const dialog = byId("confirm", HTMLDialogElement);
const scopeField = byId("scope", HTMLSelectElement);
const reasonField = byId("reason", HTMLInputElement);
const tokenField = byId("apiToken", HTMLInputElement);
const proceed = byId("proceed", HTMLButtonElement);

/** @type {(verb: string, target: Target) => HTMLElement} */
export function actionButton(verb, target) {
  return Object.assign(tag("button", verb), { type: "button", value: JSON.stringify(target) });
}

/** @type {(verb: string, target: Target) => Action} */
function actionOf(verb, { game = "", code = "", session, player, name, user = "", address = "" }) {
  const part = encodeURIComponent;
  const room = `rooms/${part(game)}/${part(code)}`;
  if (verb === "End") {
    return {
      question: `End session ${session}?`,
      effect: "Its host and clients lose their seats. The host can register again.",
      choices: { end: () => ["DELETE", `sessions/${session}`] },
    };
  }
  if (verb === "Close") {
    return {
      question: `Close ${game}/${code}?`,
      effect: "Everyone is removed, and nobody can resume.",
      choices: { close: (reason) => ["DELETE", reason ? `${room}?reason=${part(reason)}` : room] },
    };
  }
  if (verb === "Kick") {
    return {
      question: `Kick “${name}” from ${game}/${code}?`,
      effect: "The player can join again.",
      choices: { kick: (reason) => ["POST", `${room}/kick`, { player, reason }] },
    };
  }
  /** @type {Action["choices"]} */
  const choices = {};
  if (player) {
    choices["This user, from this room"] = (reason) => ["POST", `${room}/ban`, { player, reason }];
    choices["This user, from the whole server"] = (reason) => [
      "PUT",
      `bans/users/${part(user)}`,
      { reason },
    ];
  }
  choices[`Everyone at ${address}, from the whole server`] = (reason) => [
    "PUT",
    `bans/addresses/${address}`,
    { reason },
  ];
  return {
    question: `Ban “${name}”${player ? ` of ${game}/${code}` : ""}?`,
    effect: "A ban takes effect at once, and lasts until it is lifted through the API.",
    choices,
  };
}

/**
 * Asks whether to do what a button of `actionButton` says, and does it.
 * @type {(button: HTMLButtonElement, hasApiToken: boolean, onDone: () => void) => void}
 */
export function confirmAction(button, hasApiToken, onDone) {
  const verb = button.textContent;
  const { question, effect, choices } = actionOf(verb, JSON.parse(button.value));
  fill("question", question);
  fill("effect", effect);
  fill("proceed", verb);
  fill("failure");
  scopeField.replaceChildren(...Object.keys(choices).map((it) => new Option(it)));
  [reasonField.value, tokenField.value, tokenField.required] = ["", "", !hasApiToken];
  byId("scopeLabel", HTMLElement).hidden = verb !== "Ban";
  byId("reasonLabel", HTMLElement).hidden = verb === "End";
  byId("apiTokenLabel", HTMLElement).hidden = hasApiToken;
  byId("cancel", HTMLElement).onclick = () => dialog.close();
  byId("action", HTMLElement).onsubmit = async (event) => {
    event.preventDefault();
    proceed.disabled = true;
    const token = hasApiToken ? sessionStorage.token : tokenField.value.trim();
    const failure = await call(choices[scopeField.value](reasonField.value || undefined), token);
    proceed.disabled = false;
    if (failure) return fill("failure", failure);
    sessionStorage.token = token;
    dialog.close();
    onDone();
  };
  dialog.showModal();
}

/**
 * Gives the reason if it fails.
 * @type {(call: Call, token: string) => Promise<string | undefined>}
 */
async function call([method, path, body], token) {
  try {
    const response = await request(`api/${path}`, { method, body: JSON.stringify(body) }, token);
    if (response.status === 401) return "That is not this server’s API token.";
    if (!response.ok) return `The server refused: ${(await response.json()).message}.`;
  } catch {
    return "No answer from the server. It may or may not have been done.";
  }
}
