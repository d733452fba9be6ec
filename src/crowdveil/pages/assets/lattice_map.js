/** A square grid drawn as one picture, a pixel to a cell, so that a million cells are quick. */
class LatticeMap extends CellMap {
  constructor(canvas, [west, south, width, height, columns, rows], handlers) {
    const [east, north] = [west + width * columns, south + height * rows];
    super(canvas, [[[west, south, east, south, east, north, west, north]]], handlers);
    Object.assign(this, { west, south, width, height, columns, rows, colours: ["#0000"], chosen: -1 });
    this.picture = new OffscreenCanvas(columns, rows);
  }

  /** `colourOf` gives a cell's red, green and blue. */
  paint(colourOf) {
    const image = new ImageData(this.columns, this.rows);
    for (let cell = 0; cell < this.columns * this.rows; cell++) {
      image.data.set(colourOf(cell), 4 * cell);
      image.data[4 * cell + 3] = 255;
    }
    this.picture.getContext("2d").putImageData(image, 0, 0);
  }

  cellAt(event) {
    const [x, y] = this.world(event.offsetX, event.offsetY);
    const latitude = (Math.atan(Math.sinh(2 * Math.PI * (0.5 - y))) * 180) / Math.PI;
    const column = Math.floor(((x - 0.5) * 360 - this.west) / this.width);
    const row = Math.floor((latitude - this.south) / this.height);
    const inside = column >= 0 && column < this.columns && row >= 0 && row < this.rows;
    return inside ? row * this.columns + column : -1;
  }

  /** A corner of the lattice, in the canvas's pixels. */
  corner(column, row) {
    const [point] = CellMap.project([this.west + column * this.width, this.south + row * this.height]);
    return this.world(0, 0).map((origin, axis) => (point[axis] - origin) * this.scale);
  }

  draw() {
    super.draw();
    if (!this.scale) return;
    const { context, columns, rows } = this;
    context.save();
    context.globalAlpha = this.streets ? 0.62 : 1;
    context.imageSmoothingEnabled = this.corner(1, 0)[0] - this.corner(0, 0)[0] < 1;
    // In bands, because Mercator stretches the northern rows more.
    const band = Math.ceil(rows / 16);
    for (let row = 0; row < rows; row += band) {
      const end = Math.min(row + band, rows);
      const [[left, bottom], [right, top]] = [this.corner(0, row), this.corner(columns, end)];
      context.save();
      context.scale(1, -1);
      const [from, to] = [-Math.round(bottom), -Math.round(top)];
      context.drawImage(this.picture, 0, row, columns, end - row, left, from, right - left, to - from);
      context.restore();
    }
    context.globalAlpha = 1;
    if (this.chosen >= 0) {
      const [column, row] = [this.chosen % columns, Math.floor(this.chosen / columns)];
      const [[left, bottom], [right, top]] = [this.corner(column, row), this.corner(column + 1, row + 1)];
      const margin = right - left < 8 ? 4 : 0;
      for (const [colour, width] of [["#fff", 4.5], ["#17262e", 2]]) {
        [context.strokeStyle, context.lineWidth] = [colour, width];
        context.strokeRect(left - margin, top - margin, right - left + 2 * margin, bottom - top + 2 * margin);
      }
    }
    context.restore();
    this.drawScaleBar();
  }
}
