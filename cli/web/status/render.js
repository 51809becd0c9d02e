// Puts text on the page, and formats numbers and times.

import { byId, element } from "../dom.js";

export const exact = new Intl.NumberFormat("en").format;
export const compact = new Intl.NumberFormat("en", {
  notation: "compact",
  maximumSignificantDigits: 3,
}).format;
/** The time of day, in the reader's zone. */
export const clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" }).format;

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.round(milliseconds / 1000);
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800
    ? `${Math.floor(seconds / 3600)} h`
    : `${Math.floor(seconds / 86_400)} days`;
}

/**
 * A new element with classes, as in `p.note.bad`. Children that are falsy are left out.
 * @type {(selector: string, ...children: (Node | string | false | null | undefined)[]) => HTMLElement}
 */
export function tag(selector, ...children) {
  const [name, ...classes] = selector.split(".");
  const made = element(name, ...children.flatMap((child) => child || []));
  made.classList.add(...classes);
  return made;
}

/**
 * Changes only what differs, so that a selection, the focus and a click under way survive.
 * @type {(id: string, ...children: (Node | string)[]) => void}
 */
export function fill(id, ...children) {
  patchChildren(byId(id, Element), element("div", ...children));
}

/** @type {(parent: Element, wanted: Element) => void} */
function patchChildren(parent, wanted) {
  const [old, fresh] = [[...parent.childNodes], [...wanted.childNodes]];
  for (const [index, child] of fresh.entries()) {
    const before = old[index];
    if (!before) parent.append(child);
    else if (!before.cloneNode().isEqualNode(child.cloneNode())) before.replaceWith(child);
    else if (before instanceof Element && child instanceof Element) patchChildren(before, child);
  }
  for (const child of old.slice(fresh.length)) child.remove();
}
