const RADIANS = Math.PI / 180;
const PER_DEGREE = 10_000;
const mercator = (lat) => Math.asinh(Math.tan(Math.max(-85, Math.min(85, lat)) * RADIANS)) / RADIANS;

/** Web Mercator, from the middle of the area: a path's numbers have only single precision. */
export class Frame {
  constructor([west, south, east, north]) {
    [this.lat, this.lon] = [(south + north) / 2, (west + east) / 2];
    this.top = mercator(this.lat);
  }

  point(lat, lon) {
    return [(lon - this.lon) * PER_DEGREE, (this.top - mercator(lat)) * PER_DEGREE];
  }

  /** Lines as `basemap.as_lines` wrote them: their path, and the box round them. */
  path(lines, closed = true) {
    const [path, box] = [new Path2D(), [Infinity, Infinity, -Infinity, -Infinity]];
    for (const line of lines) {
      for (let at = 0, lon = 0, lat = 0; at < line.length; at += 2) {
        const [x, y] = this.point((lat += line[at + 1]) / 1e6, (lon += line[at]) / 1e6);
        path[at ? "lineTo" : "moveTo"](x, y);
        [box[0], box[1], box[2], box[3]] = [Math.min(box[0], x), Math.min(box[1], y), Math.max(box[2], x), Math.max(box[3], y)];
      }
      if (closed) path.closePath();
    }
    return { path, box };
  }

  /** How a Leaflet map shows this frame now. `pixel` is the frame's units in a pixel. */
  viewIn(map) {
    const pixel = (360 * PER_DEGREE) / map.options.crs.scale(map.getZoom());
    const { x, y } = map.project([this.lat, this.lon]).subtract(map.getPixelBounds().min);
    const size = map.getSize();
    return {
      pixel,
      size,
      window: [-x * pixel, -y * pixel, (size.x - x) * pixel, (size.y - y) * pixel],
      onScreen: ([across, down]) => [x + across / pixel, y + down / pixel],
      enter(context) {
        context.translate(x, y);
        context.scale(1 / pixel, 1 / pixel);
      },
    };
  }
}
