// What the pages share. Text reaches a page only as text nodes, never as markup.

/**
 * The page's element with this id.
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} kind
 * @returns {T}
 */
export function byId(id, kind) {
  const found = document.getElementById(id);
  if (found instanceof kind) return found;
  throw new TypeError(`the page has no ${kind.name} #${id}`);
}

/**
 * A new element.
 * @param {string} tag
 * @param {...(Node | string)} children
 */
export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/**
 * A table row.
 * @param {...(Node | string)} cells
 */
export function row(...cells) {
  return element("tr", ...cells.map((cell) => element("td", cell)));
}

/** @param {number | null | undefined} time In milliseconds. */
export function milliseconds(time) {
  return time == null ? "" : `${time.toFixed(time < 10 ? 1 : 0)} ms`;
}
