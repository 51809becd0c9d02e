// The first screen: a name, three ways to play, and the list of open seas.

import { byId, element } from "../dom.js";

/** @import { ListedRoom } from "../client/lanternfish.js" */

const NAMES = ["Lumen", "Glimmer", "Flicker", "Ember", "Nova", "Wisp", "Halo", "Spark"];
const LIST_EVERY_MS = 3000;

/**
 * @typedef {object} Actions
 * @property {(name: string) => Promise<void>} match
 * @property {(name: string) => Promise<void>} create
 * @property {(name: string, code: string) => Promise<void>} join
 * @property {() => Promise<ListedRoom[]>} list
 */

const screen = byId("home", HTMLElement);
const fields = byId("ways", HTMLFieldSetElement);
const nameField = byId("name", HTMLInputElement);
const codeField = byId("wanted-code", HTMLInputElement);

export class Home {
  #actions;
  #timer = 0;
  /** The list as it is shown. */
  #listed = "";

  /** @param {Actions} actions */
  constructor(actions) {
    this.#actions = actions;
    const pick = (/** @type {number} */ count) => Math.floor(Math.random() * count);
    nameField.value = `${NAMES[pick(NAMES.length)]} ${10 + pick(90)}`;
    byId("create", HTMLButtonElement).onclick = () => this.#run(actions.create);
    byId("match", HTMLButtonElement).onclick = () => this.#run(actions.match);
    // A pasted link ends with its code.
    const typedCode = () => codeField.value.replace(/.*#/, "").trim();
    byId("ways-form", HTMLFormElement).onsubmit = (event) => {
      event.preventDefault();
      if (typedCode()) this.join(typedCode());
      else codeField.focus();
    };
  }

  /** @param {{code?: string, problem?: string}} state */
  show({ code = "", problem = "" }) {
    codeField.value = code;
    screen.classList.toggle("invited", code !== "");
    byId("problem", HTMLElement).textContent = problem;
    screen.hidden = false;
    clearInterval(this.#timer);
    this.#timer = setInterval(() => document.hidden || this.#list(), LIST_EVERY_MS);
    this.#list();
  }

  /** @param {string} name The one that the player has in its room. */
  hide(name) {
    nameField.value = name;
    screen.hidden = true;
    clearInterval(this.#timer);
  }

  /** @param {string} code */
  join(code) {
    this.#run((name) => this.#actions.join(name, code));
  }

  /** @param {(name: string) => Promise<void>} action */
  async #run(action) {
    fields.disabled = true;
    await action(nameField.value);
    fields.disabled = false;
  }

  async #list() {
    const rooms = await this.#actions.list().catch(() => undefined);
    // A list that is drawn again would lose the keyboard's focus, or a click.
    const listed = JSON.stringify(rooms ?? null);
    if (listed === this.#listed) return;
    this.#listed = listed;
    byId("seas", HTMLElement).replaceChildren(...(rooms ?? []).map((room) => this.#row(room)));
    byId("no-seas", HTMLElement).textContent = rooms
      ? "None yet. Play with strangers, and yours is the first."
      : "The server is not answering.";
  }

  /** @param {ListedRoom} room */
  #row({ code, players, maxPlayers, properties, isStarted }) {
    const title = element("bdi", typeof properties.name === "string" ? properties.name : code);
    const state = `${players} of ${maxPlayers} · ${isStarted ? "playing" : "waiting"}`;
    const button = element("button", element("b", title, "’s sea"), element("span", state));
    Object.assign(button, { type: "button", className: "plain", onclick: () => this.join(code) });
    return element("li", button);
  }
}
