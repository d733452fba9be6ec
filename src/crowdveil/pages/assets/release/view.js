/** What the reader has chosen to see, and its form in a link. */
import { facts, range } from "../page.js";
import { Layer } from "./sums.js";

export const FRAMES = facts.times.length;
export const layers = facts.layers.map((layer) => new Layer(layer, FRAMES, facts.isComplete));
for (const layer of layers) {
  layer.terms = layer.summedFrom?.map((number) => ({ ...layers[number].ownTerms, count: layers[number].count }));
}
const cellOf = new Map(facts.cells.ids.map((id, cell) => [id, cell]));
const SORTS = ["count", "-count", "name", "-name"];

export const view = {
  /** Unknown or broken parts of a link fall back on the opening view. */
  follow(link) {
    const frameOf = (name, otherwise) => (facts.times.includes(link.get(name)) ? facts.times.indexOf(link.get(name)) : otherwise);
    const [from, last] = [frameOf("from", 0), frameOf("to", FRAMES - 1)].sort((a, b) => a - b);
    Object.assign(this, {
      frame: frameOf("time", facts.opening),
      overPeriod: FRAMES === 1 || !link.has("time"),
      from,
      to: last + 1,
      places: [...new Set(link.getAll("place"))].filter((id) => cellOf.has(id)).map((id) => cellOf.get(id)),
      layer: layers.find(({ name }) => name === link.get("show")) ?? layers[0],
      search: link.get("search") ?? "",
      sort: SORTS.includes(link.get("sort")) ? link.get("sort") : "-count",
    });
  },

  get link() {
    return [
      ["time", !this.overPeriod && facts.times[this.frame]],
      ["from", this.from > 0 && facts.times[this.from]],
      ["to", this.to < FRAMES && facts.times[this.to - 1]],
      ["show", this.layer !== layers[0] && this.layer.name],
      ["search", this.search],
      ["sort", this.sort !== "-count" && this.sort],
      ...this.places.map((cell) => ["place", facts.cells.ids[cell]]),
    ].filter(([, value]) => value);
  },

  /** The frames that the map and the list show. */
  get shown() {
    return this.overPeriod ? [this.from, this.to] : [this.frame, this.frame + 1];
  },

  get caption() {
    return captionOf(...this.shown);
  },

  /** People cannot be added up over time, so theirs is a mean. Trips and events are totals. */
  divisor(from, to) {
    return facts.addsUp ? 1 : stepsIn(from, to);
  },

  reading(cells, from, to) {
    return divided(this.layer.sum(cells, from, to), this.divisor(from, to));
  },
};

export const stepsIn = (from, to) => range(from, to).reduce((steps, frame) => steps + facts.lengths[frame], 0);
export const divided = ({ count, low, high }, by) => ({ count: count / by, low: low / by, high: high / by });

export function captionOf(from, to) {
  if (to - from === FRAMES) return facts.dates;
  return to - from === 1 ? facts.captions[from] : `${facts.captions[from]} through ${facts.captions[to - 1]}`;
}
