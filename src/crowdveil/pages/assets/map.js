/** The cells on a canvas, in Web Mercator so that street tiles line up beneath them. */
class CellMap {
  constructor(canvas, outlines, { onPick, onHover, onTileError }) {
    Object.assign(this, { canvas, onTileError, colours: [], selected: -1, streets: false });
    this.context = canvas.getContext("2d");
    this.tiles = new Map();
    const rings = outlines.map((cell) => cell.map(CellMap.project));
    this.boxes = rings.map((cell) => CellMap.boxAround(cell.flat()));
    this.extent = CellMap.boxAround(this.boxes.flatMap(([l, t, r, b]) => [[l, t], [r, b]]));
    // Paths hold single-precision numbers, so they are kept in a frame the size of the city.
    const [left, top, right, bottom] = this.extent;
    this.unit = Math.max(right - left, bottom - top) / 1000;
    this.paths = rings.map((cell) => {
      const path = new Path2D();
      for (const ring of cell) {
        ring.forEach((point, i) => path[i ? "lineTo" : "moveTo"](...this.local(point)));
        path.closePath();
      }
      return path;
    });
    this.centre = [(left + right) / 2, (top + bottom) / 2];
    this.zoom = 1;
    this.listen(onPick, onHover);
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  /** Longitude, latitude, … to points on a world one unit wide. */
  static project(flat) {
    return Array.from({ length: flat.length / 2 }, (_, i) => {
      const latitude = (Math.max(-89, Math.min(89, flat[2 * i + 1])) * Math.PI) / 180;
      return [flat[2 * i] / 360 + 0.5, 0.5 - Math.asinh(Math.tan(latitude)) / (2 * Math.PI)];
    });
  }

  static boxAround(points) {
    return points.reduce(
      ([l, t, r, b], [x, y]) => [Math.min(l, x), Math.min(t, y), Math.max(r, x), Math.max(b, y)],
      [Infinity, Infinity, -Infinity, -Infinity],
    );
  }

  local([x, y]) {
    return [(x - this.extent[0]) / this.unit, (y - this.extent[1]) / this.unit];
  }

  /** Pixels across the whole world. */
  get scale() {
    const [left, top, right, bottom] = this.extent;
    const { clientWidth, clientHeight } = this.canvas;
    return 0.96 * this.zoom * Math.min(clientWidth / (right - left), clientHeight / (bottom - top));
  }

  world(x, y) {
    return [
      this.centre[0] + (x - this.canvas.clientWidth / 2) / this.scale,
      this.centre[1] + (y - this.canvas.clientHeight / 2) / this.scale,
    ];
  }

  cellAt(event) {
    const [x, y] = this.world(event.offsetX, event.offsetY);
    this.context.resetTransform();
    return this.boxes.findIndex(
      ([left, top, right, bottom], cell) =>
        x >= left && x <= right && y >= top && y <= bottom &&
        this.context.isPointInPath(this.paths[cell], ...this.local([x, y]), "evenodd"),
    );
  }

  listen(onPick, onHover) {
    let last = null;
    let travelled = 0;
    this.canvas.addEventListener("pointerdown", (event) => {
      [last, travelled] = [event, 0];
    });
    this.canvas.addEventListener("pointermove", (event) => {
      if (!last || !event.buttons) return onHover(this.cellAt(event), event);
      const moved = [event.clientX - last.clientX, event.clientY - last.clientY];
      [last, travelled] = [event, travelled + Math.hypot(...moved)];
      this.centre = this.centre.map((value, axis) => value - moved[axis] / this.scale);
      this.draw();
    });
    this.canvas.addEventListener("pointerleave", (event) => onHover(-1, event));
    this.canvas.addEventListener("click", (event) => {
      const cell = this.cellAt(event);
      if (travelled < 5 && cell >= 0) onPick(cell);
    });
  }

  zoomBy(factor) {
    this.zoom = Math.max(0.5, Math.min(256, this.zoom * factor));
    this.draw();
  }

  draw() {
    const { canvas, context, scale } = this;
    const density = window.devicePixelRatio;
    canvas.width = canvas.clientWidth * density;
    canvas.height = canvas.clientHeight * density;
    if (!scale) return;
    context.scale(density, density);
    const corner = this.world(0, 0);
    if (this.streets) this.drawTiles(corner);

    context.save();
    context.translate((this.extent[0] - corner[0]) * scale, (this.extent[1] - corner[1]) * scale);
    context.scale(scale * this.unit, scale * this.unit);
    const pixel = 1 / (scale * this.unit);
    const outlined = this.paths.length < 3000 * this.zoom ** 2;
    context.globalAlpha = this.streets ? 0.62 : 1;
    context.lineWidth = 0.6 * pixel;
    context.lineJoin = "round";
    this.paths.forEach((path, cell) => {
      context.fillStyle = this.colours[cell];
      // Small cells are edged in their own colour, which hides the seams between them.
      context.strokeStyle = outlined ? "#c9d3d6" : this.colours[cell];
      context.fill(path, "evenodd");
      context.stroke(path);
    });
    context.globalAlpha = 1;
    if (this.selected >= 0) {
      for (const [colour, width] of [["#fff", 4.5], ["#e2562b", 2.5]]) {
        [context.strokeStyle, context.lineWidth] = [colour, width * pixel];
        context.stroke(this.paths[this.selected]);
      }
    }
    context.restore();
    this.drawScaleBar();
  }

  drawTiles([left, top]) {
    const level = Math.max(0, Math.min(19, Math.round(Math.log2(this.scale / 256))));
    const across = 2 ** level;
    const size = this.scale / across;
    const [right, bottom] = this.world(this.canvas.clientWidth, this.canvas.clientHeight);
    for (let x = Math.floor(left * across); x < right * across; x++) {
      for (let y = Math.max(0, Math.floor(top * across)); y < Math.min(bottom, 1) * across; y++) {
        const tile = this.tile(`${level}/${((x % across) + across) % across}/${y}`);
        if (!tile.naturalWidth) continue;
        this.context.drawImage(tile, x * size - left * this.scale, y * size - top * this.scale, size, size);
      }
    }
  }

  tile(name) {
    if (!this.tiles.has(name)) {
      const image = new Image();
      image.onload = () => this.draw();
      image.onerror = this.onTileError;
      image.src = `https://tile.openstreetmap.org/${name}.png`;
      this.tiles.set(name, image);
    }
    return this.tiles.get(name);
  }

  drawScaleBar() {
    const metresPerPixel = 40075017 / Math.cosh(2 * Math.PI * (0.5 - this.centre[1])) / this.scale;
    const metres = roundBelow(90 * metresPerPixel);
    const [x, y] = [12, this.canvas.clientHeight - 12];
    this.context.fillStyle = "#17262e";
    this.context.fillRect(x, y, metres / metresPerPixel, 2);
    this.context.font = "12px system-ui, sans-serif";
    this.context.fillText(metres >= 1000 ? `${metres / 1000} km` : `${metres} m`, x, y - 5);
  }
}

/** The largest of 1, 2 or 5 times a power of ten that is not above `value`. */
function roundBelow(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([5, 2].find((factor) => factor * power <= value) ?? 1);
}
