/** Trips between places: arrows on the map, and the largest flows out of and into the choice. */
import { about, likely } from "../numbers.js";
import { byId, element, facts, themed } from "../page.js";
import { download } from "../sharing.js";
import { idBeside } from "./list.js";
import { FRAMES, divided, view } from "./view.js";

const [ROWS, ARROWS] = [8, 70];
const { ids, names } = facts.cells;

/** The listed pairs of some frames, largest first. Over several, the ends of the intervals are added. */
function pairsIn({ period, frames }, from, to) {
  const rows = to - from === FRAMES ? period : frames;
  const pairs = new Map();
  for (let row = 0; row < rows.count.length; row++) {
    if (rows === frames && (rows.frame[row] < from || rows.frame[row] >= to)) continue;
    const [origin, destination] = [rows.origin[row], rows.destination[row]];
    const key = origin * ids.length + destination;
    if (!pairs.has(key)) pairs.set(key, { origin, destination, count: 0, low: 0, high: rows === frames ? (to - from) * rows.unlisted : 0 });
    const pair = pairs.get(key);
    const count = rows.count[row];
    pair.count += count;
    pair.low += Math.min(rows.low[row], count);
    pair.high += Math.max(rows.high[row], count) - (rows === frames ? rows.unlisted : 0);
  }
  return [...pairs.values()].map((pair) => ({ ...pair, ...divided(pair, view.divisor(from, to)) })).sort((a, b) => b.count - a.count);
}

export class Flows {
  constructor(map, pick) {
    Object.assign(this, { map, pick, arrows: [] });
    map.drawMore = (context, mapView) => this.draw(context, mapView);
    map.strength = 0.55;
    byId("download-flows").onclick = () => this.download();
  }

  show() {
    const key = `${view.layer.group} ${view.shown}`;
    if (key !== this.key) Object.assign(this, { key, pairs: pairsIn(facts.flows[view.layer.group], ...view.shown) });
    const chosen = new Set(view.places);
    const [leaving, arriving] = ["origin", "destination"].map((end) => this.pairs.filter((pair) => chosen.has(pair[end])));
    const moving = ({ origin, destination }) => origin !== destination;
    const name = chosen.size === 1 ? names[view.places[0]] : "the chosen places";
    const both = { origin: "From", destination: "To" };
    const tables = chosen.size
      ? [
          [`Top destinations from ${name}`, leaving, chosen.size > 1 ? both : { destination: "To" }],
          [`Top origins to ${name}`, arriving, chosen.size > 1 ? both : { origin: "From" }],
        ]
      : [
          ["The largest flows", this.pairs.filter(moving), both],
          ["Within one place", this.pairs.filter((pair) => !moving(pair)), { origin: "Place" }],
        ];
    tables.forEach(([title, pairs, ends], at) => {
      byId(`flows-title-${at}`).textContent = title;
      const places = Object.values(ends).map((text) => element("th", { className: "text" }, text));
      byId(`flows-head-${at}`).replaceChildren(...places, element("th", {}, "Estimate"), element("th", {}, "Likely range"));
      const rows = pairs.slice(0, ROWS).map((pair) => this.row(pair, Object.keys(ends)));
      byId(`flows-${at}`).replaceChildren(...(rows.length ? rows : [element("tr", {}, element("td", {}, "None can be made out."))]));
    });
    byId("flows-when").textContent = view.caption;
    this.shown = chosen.size ? this.pairs.filter((pair) => chosen.has(pair.origin) || chosen.has(pair.destination)) : this.pairs;
    this.arrows = this.shown.filter(moving).slice(0, chosen.size ? ARROWS / 2 : ARROWS);
    this.isIncoming = ({ origin }) => chosen.size && !chosen.has(origin);
    byId("arrow-key").textContent = this.arrows.length
      ? `Arrows show the ${this.arrows.length} largest flows, and the widest is about ${about(this.arrows[0].count)}.${chosen.size ? " Dashed ones come in." : " Choose a place to see its own."}`
      : "No flow can be made out here.";
  }

  row(pair, ends) {
    const place = (cell) => element("td", { className: "text" }, element("button", { className: "link", onclick: () => this.pick(cell, false) }, names[cell]), idBeside(cell));
    return element("tr", {}, ...ends.map((end) => place(pair[end])), element("td", {}, about(pair.count)), element("td", {}, likely(pair)));
  }

  draw(context, mapView) {
    const onScreen = (cell) => mapView.onScreen(this.map.frame.point(...this.map.shapes.centre(cell)));
    const [halo, out, back] = ["halo", "flow", "flow-in"].map(themed);
    for (const pair of this.arrows.toReversed()) {
      const share = pair.count / this.arrows[0].count;
      const [width, incoming] = [1 + 5 * share, this.isIncoming(pair)];
      const { shaft, head } = arrow(onScreen(pair.origin), onScreen(pair.destination), 4 + 1.5 * width);
      Object.assign(context, { globalAlpha: 0.7 + 0.3 * share, strokeStyle: halo, lineWidth: width + 1, lineCap: "butt" });
      context.setLineDash([]);
      context.stroke(shaft);
      Object.assign(context, { strokeStyle: incoming ? back : out, fillStyle: incoming ? back : out, lineWidth: width });
      context.setLineDash(incoming ? [7, 3] : []);
      context.stroke(shaft);
      context.fill(head);
    }
  }

  download() {
    const rows = this.shown.map(({ origin, destination, count, low, high }) => [ids[origin], names[origin], ids[destination], names[destination], view.caption, count, low, high]);
    download("flows.csv", [["origin", "origin_name", "destination", "destination_name", "when", "count", "low", "high"], ...rows]);
  }
}

/** It bends to its right, so that the two directions of a pair lie apart. */
function arrow([x0, y0], [x1, y1], size) {
  const [x, y] = [(x0 + x1) / 2 - 0.18 * (y1 - y0), (y0 + y1) / 2 + 0.18 * (x1 - x0)];
  const angle = Math.atan2(y1 - y, x1 - x);
  const back = (turn, length) => [x1 - length * Math.cos(angle + turn), y1 - length * Math.sin(angle + turn)];
  return {
    shaft: new Path2D(`M${x0} ${y0} Q${x} ${y} ${back(0, 0.8 * size)}`),
    head: new Path2D(`M${x1} ${y1} L${back(0.5, size)} L${back(-0.5, size)}Z`),
  };
}
