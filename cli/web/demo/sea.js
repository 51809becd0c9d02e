// The state that the host owns: the motes and the scores.

export const WIDTH = 1600;
export const HEIGHT = 900;
const MOTES = 14;

/** @typedef {{x: number, y: number}} Point */
/**
 * @typedef {object} Sea It is sent to everyone as it is, and is also the checkpoint.
 * @property {"sea"} t
 * @property {number} match The match that the scores belong to.
 * @property {number[][]} motes Each is `[id, x, y]`.
 * @property {Record<string, number>} scores By player id, so that a reload keeps a score.
 * @property {number} next The id of the next mote.
 */

/** @returns {Sea} */
export const emptySea = () => ({ t: "sea", match: 0, motes: [], scores: {}, next: 0 });

/** A place clear of the edges. */
export const somewhere = () => ({
  x: Math.round(80 + Math.random() * (WIDTH - 160)),
  y: Math.round(170 + Math.random() * (HEIGHT - 300)),
});

/** @type {(point: Point) => Point} */
export const inside = ({ x, y }) => ({
  x: Math.min(Math.max(0, x), WIDTH),
  y: Math.min(Math.max(0, y), HEIGHT),
});

/**
 * Checks a sea that came from another player, who may be running anything.
 * @param {any} sea
 * @returns {sea is Sea}
 */
export function isSea(sea) {
  /** @param {unknown} mote */
  const isMote = (mote) => Array.isArray(mote) && mote.length === 3 && mote.every(Number.isFinite);
  return (
    Array.isArray(sea?.motes) &&
    sea.motes.length <= MOTES &&
    sea.motes.every(isMote) &&
    sea.scores?.constructor === Object &&
    [sea.match, sea.next, ...Object.values(sea.scores)].every(Number.isInteger)
  );
}

/** @param {Sea} sea */
export function restock(sea) {
  while (sea.motes.length < MOTES) {
    const { x, y } = somewhere();
    sea.motes.push([sea.next++, x, y]);
  }
}
