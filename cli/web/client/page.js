// The life of the page around a room: freezing, waking and unloading.

/**
 * @typedef {object} PageOwner
 * @property {(isFrozen: boolean) => void} frozen The page is kept, but its scripts stop or go on.
 * @property {() => void} unloading
 */

/**
 * Listens until `signal` is aborted. In a worker there is nothing to hear.
 * @param {PageOwner} owner
 * @param {AbortSignal} signal
 */
export function watchPage({ frozen, unloading }, signal) {
  if (!globalThis.document) return;
  document.addEventListener("freeze", () => frozen(true), { signal });
  document.addEventListener("resume", () => frozen(false), { signal });
  // `persisted` marks a page that goes into the back-forward cache, or comes out of it.
  addEventListener("pagehide", (it) => (it.persisted ? frozen(true) : unloading()), { signal });
  addEventListener("pageshow", (it) => it.persisted && frozen(false), { signal });
}
