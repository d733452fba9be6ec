/** Three kinds of cell. Each can paint them all, give one's path, and find the one at a point. */
import { SHADES } from "./colours.js";
import { range, themed } from "./page.js";

export function shapesOf(facts, frame) {
  return new (facts.lattice ? Lattice : facts.outlines ? Outlines : Points)(facts, frame);
}

const styles = (palette) => palette.map((shade) => `rgba(${shade})`);

/** Colours each pixel of a canvas as the cell that `owners` gives it, if any. */
function fillPicture(picture, owners, shades, palette) {
  const image = new ImageData(picture.width, picture.height);
  const pixels = new Uint32Array(image.data.buffer);
  const colours = new Uint32Array(Uint8Array.from(palette.flatMap(([r, g, b, a]) => [r, g, b, 255 * a])).buffer);
  for (let at = 0; at < owners.length; at++) if (owners[at] >= 0) pixels[at] = colours[shades[owners[at]]];
  picture.getContext("2d").putImageData(image, 0, 0);
}

/** A square grid as one picture, a pixel to a cell, so that a million cells are quick. */
class Lattice {
  constructor({ lattice, cells }, frame) {
    [this.west, this.south, this.width, this.height, this.columns, this.rows] = lattice;
    cells ??= range(0, this.columns * this.rows);
    Object.assign(this, { cells, frame, picture: new OffscreenCanvas(this.columns, this.rows) });
    this.owners = new Int32Array(this.columns * this.rows).fill(-1);
    cells.forEach((square, cell) => (this.owners[square] = cell));
  }

  corner(column, row) {
    return this.frame.point(this.south + row * this.height, this.west + column * this.width);
  }

  place(cell, offset) {
    return [(this.cells[cell] % this.columns) + offset, Math.floor(this.cells[cell] / this.columns) + offset];
  }

  centre(cell) {
    const [column, row] = this.place(cell, 0.5);
    return [this.south + row * this.height, this.west + column * this.width];
  }

  path(cell) {
    const [[left, bottom], [right, top]] = [0, 1].map((offset) => this.corner(...this.place(cell, offset)));
    const path = new Path2D();
    path.rect(left, top, right - left, bottom - top);
    return path;
  }

  at({ lat, lng }) {
    const [column, row] = [(lng - this.west) / this.width, (lat - this.south) / this.height].map(Math.floor);
    return column >= 0 && column < this.columns ? (this.owners[row * this.columns + column] ?? -1) : -1;
  }

  paint(context, view, shades, palette) {
    const { columns, rows } = this;
    fillPicture(this.picture, this.owners, shades, palette);
    const onScreen = (column, row) => view.onScreen(this.corner(column, row)).map(Math.round);
    context.imageSmoothingEnabled = onScreen(columns, 0)[0] - onScreen(0, 0)[0] < columns;
    const [[west, south], [east, north]] = [onScreen(0, 0), onScreen(columns, rows)];
    context.strokeStyle = themed("edge");
    context.strokeRect(west, north, east - west, south - north);
    context.scale(1, -1);
    // In bands, because Mercator stretches the rows nearer the pole.
    for (let row = 0, band = Math.ceil(rows / 16); row < rows; row += band) {
      const end = Math.min(row + band, rows);
      const [bottom, top] = [onScreen(0, row)[1], onScreen(0, end)[1]];
      context.drawImage(this.picture, 0, row, columns, end - row, west, -bottom, east - west, bottom - top);
    }
  }
}

class Located {
  constructor({ lat, lon }, frame) {
    Object.assign(this, { lat, lon, frame });
  }

  centre(cell) {
    return [this.lat[cell], this.lon[cell]];
  }
}

class Outlines extends Located {
  constructor(facts, frame) {
    super(facts, frame);
    this.outlines = facts.outlines.map((rings) => frame.path(rings));
    this.probe = new OffscreenCanvas(1, 1).getContext("2d");
  }

  path(cell) {
    return this.outlines[cell].path;
  }

  meets({ box }, [left, top, right, bottom]) {
    return box[0] <= right && box[2] >= left && box[1] <= bottom && box[3] >= top;
  }

  at({ lat, lng }) {
    const [x, y] = this.frame.point(lat, lng);
    return this.outlines.findIndex((each) => this.meets(each, [x, y, x, y]) && this.probe.isPointInPath(each.path, x, y, "evenodd"));
  }

  paint(context, view, shades, palette) {
    if (`${view.window}` !== this.window) this.sortOut(view);
    if (this.owners) {
      fillPicture(this.picture, this.owners, shades, palette);
      context.drawImage(this.picture, 0, 0);
    }
    const colours = styles(palette);
    view.enter(context);
    Object.assign(context, { strokeStyle: themed("edge"), lineWidth: 0.6 * view.pixel });
    for (const cell of this.traced) {
      context.fillStyle = colours[shades[cell]];
      context.fill(this.path(cell), "evenodd");
      if (this.traced.length < 1200) context.stroke(this.path(cell));
    }
  }

  /** Thousands of paths would make the slider lag, so each pixel among small cells takes the nearest. */
  sortOut(view) {
    const seen = range(0, this.outlines.length).filter((cell) => this.meets(this.outlines[cell], view.window));
    Object.assign(this, { window: `${view.window}`, traced: seen, owners: null });
    if (seen.length < 3000) return;
    const { x: width, y: height } = view.size;
    const nearest = new Float32Array(width * height).fill(Infinity);
    Object.assign(this, { picture: new OffscreenCanvas(width, height), owners: new Int32Array(width * height).fill(-1), traced: [] });
    for (const cell of seen) {
      const { box } = this.outlines[cell];
      const [[left, top], [right, bottom]] = [view.onScreen(box), view.onScreen(box.slice(2))];
      if (Math.max(right - left, bottom - top) > 14) {
        this.traced.push(cell);
        continue;
      }
      for (let y = Math.max(Math.floor(top), 0); y < Math.min(bottom, height); y++) {
        for (let x = Math.max(Math.floor(left), 0), at = y * width + x; x < Math.min(right, width); x++, at++) {
          const distance = (2 * x + 1 - left - right) ** 2 + (2 * y + 1 - top - bottom) ** 2;
          if (distance >= nearest[at]) continue;
          nearest[at] = distance;
          this.owners[at] = cell;
        }
      }
    }
  }
}

/** Stations and towers: discs that keep their size on the screen, and grow with their shade. */
class Points extends Located {
  constructor(facts, frame) {
    super(facts, frame);
    this.points = Array.from(this.lat, (lat, cell) => frame.point(lat, this.lon[cell]));
    this.scale = Math.max(0.3, Math.min(1, 18 / Math.sqrt(this.points.length)));
  }

  path(cell, view) {
    const path = new Path2D();
    path.arc(...this.points[cell], this.scale * (3 + (this.shades[cell] % SHADES) / 10) * view.pixel, 0, 2 * Math.PI);
    return path;
  }

  at({ lat, lng }, view) {
    const [x, y] = this.frame.point(lat, lng);
    const distances = this.points.map((point) => Math.hypot(point[0] - x, point[1] - y));
    const nearest = distances.reduce((best, distance, cell) => (distance < distances[best] ? cell : best), 0);
    return distances[nearest] < 16 * view.pixel ? nearest : -1;
  }

  paint(context, view, shades, palette) {
    const colours = styles(palette);
    this.shades = shades;
    view.enter(context);
    Object.assign(context, { strokeStyle: themed("soft"), lineWidth: 0.7 * view.pixel });
    for (const cell of range(0, shades.length).sort((a, b) => shades[a] - shades[b])) {
      const path = this.path(cell, view);
      context.fillStyle = colours[shades[cell]];
      context.fill(path);
      if (shades.length < 5000) context.stroke(path);
    }
  }
}
