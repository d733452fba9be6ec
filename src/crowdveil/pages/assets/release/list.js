/** The list of places: searched, sorted, and a page at a time. */
import { about, likely } from "../numbers.js";
import { byId, element, facts, range } from "../page.js";
import { download } from "../sharing.js";
import { view } from "./view.js";

const ROWS = 10;
const { ids, names, lat, lon } = facts.cells;
const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const byName = new Intl.Collator("en", { numeric: true }).compare;

/** Two cells can have one name, so the id goes with it. */
export const idBeside = (cell) => (names[cell].split(",")[0] === ids[cell] ? "" : element("small", {}, `${facts.cells.noun} ${ids[cell]}`));

export class PlaceList {
  page = 0;

  constructor(change, pick) {
    this.pick = pick;
    const restart = (changes) => {
      this.page = 0;
      change(changes);
    };
    byId("search").oninput = ({ target }) => restart({ search: target.value });
    byId("search").addEventListener("keydown", ({ key }) => key === "Enter" && this.cells.length && pick(this.sorted(1)[0], false));
    for (const [name, first, second] of [["name", "name", "-name"], ["count", "-count", "count"]]) {
      byId(`by-${name}`).onclick = () => restart({ sort: view.sort === first ? second : first });
    }
    byId("earlier").onclick = () => this.turn(-1);
    byId("later").onclick = () => this.turn(1);
    byId("choose-listed").onclick = () => change({ places: this.sorted() });
    byId("download-list").onclick = () => this.download();
  }

  matching() {
    if (!view.search.trim()) return range(0, ids.length);
    this.texts ??= names.map((name, cell) => plain(`${name} ${facts.cells.noun} ${ids[cell]}`));
    const words = plain(view.search).split(/\s+/);
    return range(0, ids.length).filter((cell) => words.every((word) => this.texts[cell].includes(word)));
  }

  /** The first so many. Sorting all 20,000 at each move of the slider would make it lag. */
  sorted(many = this.cells.length) {
    const sign = view.sort.startsWith("-") ? -1 : 1;
    if (view.sort.endsWith("name")) return (this.inOrder ??= this.cells.toSorted((a, b) => sign * byName(names[a], names[b]))).slice(0, many);
    const keys = this.counts.map((count) => sign * count);
    const last = new Float64Array(this.cells).map((cell) => keys[cell]).sort()[many - 1];
    return this.cells.filter((cell) => keys[cell] <= last).sort((a, b) => keys[a] - keys[b]).slice(0, many);
  }

  show(counts) {
    const asked = `${view.sort} ${view.search}`;
    if (asked !== this.asked) Object.assign(this, { asked, cells: this.matching(), inOrder: null });
    this.counts = counts;
    if (byId("search").value !== view.search) byId("search").value = view.search;
    for (const name of ["name", "count"]) {
      byId(`by-${name}`).parentElement.ariaSort = view.sort.endsWith(name) ? (view.sort.startsWith("-") ? "descending" : "ascending") : null;
    }
    byId("choose-listed").hidden = !view.search.trim() || this.cells.length < 2;
    this.turn(0);
  }

  turn(by) {
    const total = this.cells.length;
    this.page = Math.max(0, Math.min(this.page + by, Math.ceil(total / ROWS) - 1));
    const [first, end] = [this.page * ROWS, Math.min((this.page + 1) * ROWS, total)];
    const focused = document.activeElement.id;
    byId("places").replaceChildren(...this.sorted(end).slice(first).map((cell) => this.row(cell)));
    if (focused.startsWith("row-")) byId(focused)?.focus();
    byId("listed").textContent = total ? `${about(first + 1)} to ${about(end)} of ${about(total)}` : "No place has that name";
    [byId("earlier").ariaDisabled, byId("later").ariaDisabled] = [first === 0, end === total];
  }

  row(cell) {
    const reading = view.reading([cell], ...view.shown);
    const checked = view.places.includes(cell);
    const tick = element("input", { type: "checkbox", id: `row-tick-${cell}`, checked, ariaLabel: `Compare ${names[cell]}`, onchange: () => this.pick(cell, true) });
    const name = element("button", { className: "link", id: `row-name-${cell}`, onclick: () => this.pick(cell, false) }, names[cell]);
    const place = element("div", { className: "place" }, element("label", {}, tick), element("div", {}, name, idBeside(cell)));
    const fields = [place, about(reading.count), likely(reading)].map((content) => element("td", {}, content));
    return element("tr", { className: checked ? "chosen" : "" }, ...fields);
  }

  download() {
    const what = facts.addsUp || !view.overPeriod ? view.layer.name : `${view.layer.name}, on average`;
    const rows = this.sorted().map((cell) => {
      const { count, low, high } = view.reading([cell], ...view.shown);
      return [ids[cell], names[cell], lat[cell], ((lon[cell] + 540) % 360) - 180, view.caption, what, count, low, high];
    });
    download("places.csv", [["cell", "name", "lat", "lon", "when", "what", "count", "low", "high"], ...rows]);
  }
}
