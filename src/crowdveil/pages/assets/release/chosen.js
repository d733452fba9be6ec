/** The chosen places over time, side by side and summed. With none, the whole area. */
import { Chart, DASHES } from "../chart.js";
import { about, inWords, likely } from "../numbers.js";
import { byId, element, facts, range } from "../page.js";
import { download } from "../sharing.js";
import { idBeside } from "./list.js";
import { FRAMES, divided, stepsIn, view } from "./view.js";

const MOST_APART = 6;
const { ids, names } = facts.cells;
const moments = facts.times.map((time) => Date.parse(`${time.slice(0, 16)}Z`));

/** The places that are told apart, or else one area. */
export function groups() {
  const { places } = view;
  if (!places.length) return [{ name: "The whole area", cells: null, colour: "series-0" }];
  if (places.length > MOST_APART) return [{ name: `${about(places.length)} places together`, cells: places, colour: "series-0" }];
  return places.map((cell, at) => ({ name: names[cell], cells: [cell], colour: `series-${at}`, label: places.length > 1 && `${at + 1}` }));
}

export class Chosen {
  constructor(change, pick) {
    this.pick = pick;
    if (FRAMES === 1) return;
    this.chart = new Chart(byId("chart"), (frame) => change({ frame, overPeriod: false }));
    for (const id of ["from", "to"]) byId(id).append(...facts.captions.map((caption, frame) => new Option(caption, frame)));
    byId("from").onchange = ({ target }) => change({ from: Number(target.value), to: Math.max(view.to, Number(target.value) + 1), overPeriod: true });
    byId("to").onchange = ({ target }) => change({ from: Math.min(view.from, Number(target.value)), to: Number(target.value) + 1, overPeriod: true });
    byId("download-chart").onclick = () => this.download();
  }

  showSeries() {
    if (!this.chart) return;
    this.series = groups().map(({ name, cells, colour, label }, at) => {
      const readings = range(0, FRAMES).map((frame) => view.reading(cells, frame, frame + 1));
      const [y, low, high] = ["count", "low", "high"].map((part) => readings.map((reading) => reading[part]));
      const describe = (frame) => `${name}, ${facts.captions[frame]}: ${inWords(readings[frame])}`;
      return { name: label ? `(${label}) ${name}` : name, cells, x: moments, y, low, high, describe, colour: `var(--${colour})`, dash: DASHES[at] };
    });
    this.chart.show(this.series, { kind: "time" }, { include: [0], title: facts.chartTitle });
  }

  showTime() {
    const stretch = view.to - view.from < FRAMES ? [moments[view.from], moments[view.to - 1]] : undefined;
    this.chart?.mark(view.overPeriod ? undefined : moments[view.frame], stretch);
    const [first, ...others] = groups();
    const name = others.length ? `${others.length + 1} places together` : first.name;
    const reading = view.reading(view.places.length ? view.places : null, ...view.shown);
    const mean = view.overPeriod && !facts.addsUp && FRAMES > 1 ? "on average " : "";
    const unit = facts.inAll && view.places.length !== 1 ? ` ${facts.inAll}` : "";
    byId("reading").replaceChildren(element("b", {}, name), `: ${mean}${inWords(reading)}${unit}`);
  }

  showSums() {
    if (this.chart) [byId("from").value, byId("to").value] = [view.from, view.to - 1];
    byId("summed").textContent = view.layer.name;
    const apart = groups();
    const rows = apart.length > 1 ? [...apart, { name: "Together", cells: view.places }] : apart;
    byId("sums").replaceChildren(...rows.map((group) => this.row(group)));
  }

  row({ name, cells, colour, label }) {
    const sum = view.layer.sum(cells, view.from, view.to);
    const single = cells?.length === 1;
    const badge = label ? element("span", { className: "number", style: `background: var(--${colour})` }, label) : "";
    const remove = element("button", { className: "link", ariaLabel: `Remove ${name}`, onclick: () => this.pick(cells[0], true) }, "Remove");
    const readings = this.chart ? [sum, divided(sum, stepsIn(view.from, view.to))] : [sum];
    return element(
      "tr",
      {},
      element("th", { scope: "row" }, badge, name, single ? idBeside(cells[0]) : ""),
      ...readings.map((reading) => element("td", {}, element("b", {}, about(reading.count)), element("small", {}, likely(reading)))),
      element("td", { className: "control" }, single ? remove : ""),
    );
  }

  download() {
    const rows = this.series.flatMap(({ name, cells, y, low, high }) =>
      range(view.from, view.to).map((frame) => [cells?.length === 1 ? ids[cells[0]] : "", name, facts.times[frame], view.layer.name, y[frame], low[frame], high[frame]]),
    );
    download("over-time.csv", [["cell", "name", "time", "what", "count", "low", "high"], ...rows]);
  }
}
