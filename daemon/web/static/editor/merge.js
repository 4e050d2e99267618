// Taking what someone else has saved into a draft, so that neither's work is lost.

/** @import { Shape } from "../core/types.js" */

/** @param {Shape} shape */
export const contentOf = ({ kind, name, points, dwell, labels, open }) =>
  JSON.stringify([kind, name, points, dwell, labels, Boolean(open)]);

/**
 * @param {Shape | undefined} a
 * @param {Shape | undefined} b
 */
const areSame = (a, b) => a !== undefined && b !== undefined && contentOf(a) === contentOf(b);

/**
 * @param {Shape} a
 * @param {Shape} b
 */
const shareName = (a, b) => a.kind !== "mask" && a.kind === b.kind && a.name === b.name;

/** Not `crypto.randomUUID`, which a page on plain HTTP doesn't have. */
export const newId = () => crypto.getRandomValues(new Uint32Array(2)).join("-");

/**
 * The first of `zone1`, `zone2` and so on that no shape has.
 * @param {string} name
 * @param {Shape[]} shapes
 */
export function freeName(name, shapes) {
  const stem = name.replace(/\d+$/, "").slice(0, 60);
  let number = stem === name && !["zone", "line"].includes(name) ? 2 : 1;
  while (shapes.some((shape) => shape.name === `${stem}${number}`)) number++;
  return `${stem}${number}`;
}

/**
 * Gives each of the daemon's shapes the id of the known one with its name, or else with its corners.
 * @param {Shape[]} shapes
 * @param {Shape[]} known
 * @returns {Shape[]}
 */
export function identified(shapes, known) {
  const unclaimed = known.filter((each) => !shapes.some((shape) => shareName(shape, each)));
  return shapes.map((shape) => {
    const namesake = known.find((each) => shareName(shape, each));
    if (namesake) return { ...shape, id: namesake.id };
    const index = unclaimed.findIndex(
      ({ kind, points }) => kind === shape.kind && `${points}` === `${shape.points}`,
    );
    return { ...shape, id: index < 0 ? newId() : unclaimed.splice(index, 1)[0].id };
  });
}

/**
 * A three-way merge by id. Where both sides changed a shape, both versions are kept.
 * @param {Shape[]} base
 * @param {Shape[]} mine
 * @param {Shape[]} theirs
 * @returns {{shapes: Shape[], clashes: string[]}} Each clash is a sentence.
 */
export function merge(base, mine, theirs) {
  /**
   * @param {Shape[]} shapes
   * @param {Shape} shape
   */
  const find = (shapes, shape) => shapes.find(({ id }) => id === shape.id);
  /** @param {Shape} shape */
  const title = ({ kind, name }) => (name ? `${kind} ${name}` : `a ${kind}`);
  /** @type {string[]} */
  const clashes = [];
  const changed = theirs.filter((shape) => !areSame(shape, find(base, shape)));

  const shapes = mine.flatMap((shape) => {
    const [before, other] = [find(base, shape), find(theirs, shape)];
    if (areSame(shape, before)) return other ?? [];
    if (changed.some((each) => areSame(each, shape))) return [];
    const isChangedByBoth = before && !areSame(before, other);
    const kept = isChangedByBoth ? { ...shape, id: `${shape.id}'` } : shape;
    if (changed.some((each) => shareName(each, shape))) {
      const name = freeName(shape.name, [...mine, ...theirs]);
      clashes.push(`Someone else has saved ${title(shape)}. Your version is kept as ${name}.`);
      return { ...kept, name };
    }
    if (isChangedByBoth) {
      clashes.push(
        `Someone else has ${other ? "changed" : "deleted"} ${title(before)}. Your version is kept.`,
      );
    }
    return kept;
  });
  for (const shape of changed.filter((each) => !find(shapes, each))) {
    if (find(base, shape) && !find(mine, shape)) {
      clashes.push(`Someone else has changed ${title(shape)}, which you had deleted. It is back.`);
    }
    shapes.push(shape);
  }
  return { shapes, clashes };
}
