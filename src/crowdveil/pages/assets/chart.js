/** Lines, bands, points and bars in SVG, whose colours follow the theme. */
import { seriesColour } from "./colours.js";
import { short } from "./numbers.js";
import { element, onRestyle, range } from "./page.js";

const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "cross", "triangle-down"];
export const DASHES = [null, "7 3", "2 3", "9 3 2 3", "4 4", "12 3"];
const TIMES = d3.time.format.utc.multi([
  ["%H:%M", (time) => time.getUTCHours() || time.getUTCMinutes()],
  ["%a %-d %b", () => true],
]);

export class Chart {
  constructor(box, onPick = () => {}) {
    Object.assign(this, { box, onPick, legend: element("div", { className: "keys" }), tooltip: element("div", { className: "tooltip" }) });
    box.append(this.legend, this.tooltip);
    this.svg = d3.select(box).append("svg").attr({ role: "img", "aria-label": box.dataset.label });
    this.svg.on("mousemove", () => this.tell()).on("mouseleave", () => (this.tooltip.textContent = ""));
    this.svg.on("click", () => onPick(this.nearest().at));
    new ResizeObserver(() => this.draw()).observe(box);
    onRestyle(() => this.draw());
  }

  /**
   * A series is { name, x, y } and may have { low, high, colour, dash, symbol, line, bars, describe }.
   * An axis may have { title, kind: "time" or "log", include, format }.
   */
  show(series, x = {}, y = {}) {
    this.series = series.map((each, at) => ({ colour: seriesColour(at), line: true, ...each }));
    this.axes = [x, y];
    this.legend.replaceChildren(...this.series.filter(({ name }) => name).map(key));
    this.draw();
    return this;
  }

  draw() {
    const { box, svg, series } = this;
    if (!series || !box.clientWidth) return;
    const [x, y] = this.axes;
    const [width, height] = [box.clientWidth, Number(box.dataset.height ?? 250)];
    const [top, bottom] = [y.title ? 26 : 10, height - (x.title ? 42 : 24)];
    const down = scaleOf(y, series.flatMap((each) => [...each.y, ...(each.high ?? [])]), [bottom, top]).nice(4);
    const left = 14 + 7 * Math.max(...down.ticks(4).map((tick) => (y.format ?? short)(tick).length));
    const across = scaleOf(x, series.flatMap((each) => each.x), [left + 6, width - (x.kind === "time" ? 34 : 16)]);
    this.scales = [across, down];
    svg.attr("viewBox", `0 0 ${width} ${height}`).selectAll("*").remove();
    this.stretch = svg.append("rect").attr({ class: "stretch", y: top, height: bottom - top });
    const upright = d3.svg.axis().scale(down).orient("left").ticks(4).tickSize(left - width + 8, 0);
    svg.append("g").attr({ class: "axis grid", transform: `translate(${left})` }).call(upright.tickFormat(y.format ?? short));
    const level = d3.svg.axis().scale(across).tickValues(ticksOf(across, x, width)).tickSize(4, 0);
    svg.append("g").attr({ class: "axis", transform: `translate(0 ${bottom})` }).call(level.tickFormat(formatOf(across, x)));
    svg.append("text").attr({ x: (left + width) / 2, y: height - 4, "text-anchor": "middle" }).text(x.title);
    svg.append("text").attr({ y: 13 }).text(y.title);
    for (const each of series) drawSeries(svg.append("g").style("color", each.colour), each, across, down);
    this.cursor = svg.append("line").attr({ class: "cursor", y1: top, y2: bottom });
    this.mark(...(this.marked ?? []));
  }

  /** A line at one time, and a shade over a stretch of time. */
  mark(time, stretch) {
    this.marked = [time, stretch];
    if (!this.scales) return;
    const [at, from, to] = [time ?? 0, ...(stretch ?? [0, 0])].map(this.scales[0]);
    this.cursor.attr({ x1: at, x2: at, visibility: time === undefined ? "hidden" : null });
    this.stretch.attr({ x: from, width: to - from });
  }

  nearest() {
    const [[across, down], [x, y]] = [this.scales, d3.mouse(this.svg.node())];
    const weight = this.axes[0].kind === "time" ? 0.01 : 1;
    let best = { distance: Infinity };
    for (const each of this.series) {
      each.x.forEach((value, at) => {
        const distance = Math.hypot(across(value) - x, weight * (down(each.y[at]) - y));
        if (distance < best.distance) best = { distance, each, at, x };
      });
    }
    return best;
  }

  tell() {
    const { each, at, x } = this.nearest();
    this.tooltip.textContent = each.describe?.(at) ?? `${each.name ?? ""} ${short(each.y[at])}`;
    this.tooltip.style.left = `${Math.max(0, Math.min(x + 12, this.box.clientWidth - this.tooltip.offsetWidth))}px`;
  }
}

function scaleOf({ kind, include = [] }, values, pixels) {
  const scale = kind === "time" ? d3.time.scale.utc() : kind === "log" ? d3.scale.log().clamp(true) : d3.scale.linear();
  const [low = 1, high = 1] = d3.extent([...values, ...include].filter((value) => kind !== "log" || value > 0));
  const margin = kind === "log" ? [low / 2, 2 * high] : [low && low - 1, high + 1];
  return scale.domain(low < high ? [low, high] : margin).range(pixels);
}

function ticksOf(scale, { kind }, width) {
  const most = Math.max(2, Math.floor(width / 100));
  const ticks = scale.ticks(most);
  const leading = (digits) => ticks.filter((tick) => digits.includes(Number(tick).toExponential(0)[0]));
  const wanted = (kind === "log" && ["1", "125"].map(leading).find((some) => some.length > 2)) || ticks;
  return wanted.filter((_, at) => at % Math.ceil(wanted.length / (most + 0.9)) === 0);
}

function formatOf(scale, { kind, format }) {
  const [first, last] = scale.domain();
  return kind === "time" ? (last - first > 120 * 864e5 ? d3.time.format.utc("%b %Y") : TIMES) : (format ?? short);
}

function drawSeries(group, { x, y, low, high, dash, symbol, line, bars }, across, down) {
  const [points, along] = [range(0, x.length), (at) => across(x[at])];
  const marker = d3.svg.symbol().size(38).type(SYMBOLS[(symbol ?? 0) % SYMBOLS.length]);
  if (low) group.append("path").attr({ class: "band", d: d3.svg.area().x(along).y0((at) => down(low[at])).y1((at) => down(high[at]))(points) });
  if (bars) {
    const width = Math.max(1, (x.length > 1 ? along(1) - along(0) : 20) - 1);
    for (const at of points) group.append("rect").attr({ x: along(at) - width / 2, y: down(y[at]), width, height: down(0) - down(y[at]) });
  } else if (line) {
    group.append("path").attr({ class: "line", "stroke-dasharray": dash, d: d3.svg.line().x(along).y((at) => down(y[at]))(points) });
  }
  if (symbol === undefined) return;
  for (const at of points) group.append("path").attr({ d: marker(), transform: `translate(${along(at)} ${down(y[at])})` });
}

/** A series' entry in the legend. */
function key(series) {
  const made = element("span");
  const sample = d3.select(made).append("svg").attr({ viewBox: "0 0 26 12", "aria-hidden": true }).style("color", series.colour);
  const [across, down] = [(x) => x, () => 6];
  drawSeries(sample, { x: [0, 26], y: [], dash: series.dash, line: series.line }, across, down);
  drawSeries(sample, { x: [13], y: [], symbol: series.symbol }, across, down);
  made.append(series.name);
  return made;
}
