/** The land and the base map beneath a map's cells, and the names above them. */
import { themed } from "./page.js";

export class Surroundings {
  constructor({ bounds: [west, south, east, north], name: town, land, areas, lines, names }, frame) {
    const [[left, top], [right, bottom]] = [frame.point(north, west), frame.point(south, east)];
    this.known = new Path2D(); // Beyond it, a blank says that nothing is known.
    this.known.rect(left + 1, top + 1, right - left - 2, bottom - top - 2);
    this.land = land && frame.path(land).path;
    this.areas = frame.path(areas).path;
    this.lines = frame.path(lines, false).path;
    this.names = names.map(([lat, lon, name]) => ({ name, isMain: name === town, point: frame.point(lat, lon) }));
    this.names.sort((a, b) => b.isMain - a.isMain);
  }

  drawGround(context, view) {
    view.enter(context);
    context.fillStyle = themed(this.land ? "water" : "land");
    context.fill(this.known);
    if (!this.land) return;
    context.clip(this.known);
    Object.assign(context, { fillStyle: themed("land"), lineWidth: view.pixel, strokeStyle: themed("shore") });
    context.fill(this.land, "evenodd");
    context.stroke(this.land);
  }

  drawLines(context, view) {
    view.enter(context);
    context.clip(this.known);
    Object.assign(context, { lineWidth: 0.8 * view.pixel, strokeStyle: themed("road") });
    context.stroke(this.areas);
    context.stroke(this.lines);
  }

  /** The most important first, and each only where there is room. */
  drawNames(context, view) {
    const taken = [];
    Object.assign(context, { textAlign: "center", textBaseline: "middle", lineWidth: 3, fillStyle: themed("ink"), strokeStyle: themed("halo") });
    for (const { name, isMain, point } of this.names) {
      const [x, y] = view.onScreen(point);
      if (x < 0 || x > view.size.x || y < 10 || y > view.size.y - 24) continue;
      context.font = `${isMain ? "600 14px" : "12px"} system-ui, sans-serif`;
      const half = context.measureText(name).width / 2 + 4;
      if (x < half || x > view.size.x - half) continue;
      if (taken.some((other) => Math.abs(other.x - x) < other.half + half + 14 && Math.abs(other.y - y) < 26)) continue;
      context.strokeText(name, x, y);
      context.fillText(name, x, y);
      if (taken.push({ x, y, half }) >= (view.size.x * view.size.y) / 16_000) return;
    }
  }
}
