/** A map of cells. Leaflet moves it and lays the street tiles, and two canvases show the rest. */
import { drawLegend, palette, shadesOf } from "./colours.js";
import { Frame } from "./frame.js";
import { element, onRestyle, themed } from "./page.js";
import { shapesOf } from "./shapes.js";
import { Surroundings } from "./surroundings.js";

const TILES = "https://tile.openstreetmap.org/{z}/{x}/{y}.png";
const corners = ([west, south, east, north]) => [[south, west], [north, east]];

export class PlaceMap {
  marks = []; // { cells, colour, dashed, label }: the first is kept in view by zooming
  strength = 1; // of the colours, which arrows need to stand out from
  drawMore = () => {};

  /** `card` is what the `map` macro made. `onPick` is told whether to add to the choice. */
  constructor(card, { cells, around, scaleBar = true }, { describe, onPick }) {
    Object.assign(this, { card, describe, onPick, frame: new Frame(around.area), area: corners(around.area) });
    this.shapes = cells && shapesOf(cells, this.frame);
    this.surroundings = new Surroundings(around, this.frame);
    this.box = card.querySelector(".map");
    this.leaflet = L.map(this.box, {
      attributionControl: false,
      boxZoom: false,
      doubleClickZoom: false,
      scrollWheelZoom: false,
      zoomAnimation: false,
      zoomSnap: 0,
      maxZoom: 19,
      keyboardPanDelta: 16, // The keys move the map beneath a cross, which must reach every cell.
    });
    this.showAll();
    if (scaleBar) L.control.scale({ imperial: false }).addTo(this.leaflet);
    [this.below, this.above] = [0, 1].map(() => this.box.appendChild(element("canvas")));
    this.leaflet.on("move zoom resize", () => this.drawSoon());
    this.leaflet.on("movestart moveend", ({ type }) => this.drawSoon(type === "movestart"));
    new ResizeObserver(() => this.resize()).observe(this.box);
    onRestyle(() => this.resize());
    this.keepChoiceInView();
    this.offerStreets(card.querySelector(".streets"));
    if (this.shapes) this.listen(card.querySelector(".tooltip"));
  }

  showAll() {
    this.leaflet.setMinZoom(0).fitBounds(this.area, { padding: [8, 8], animate: false });
    this.leaflet.setMinZoom(Math.max(this.leaflet.getZoom() - 0.5, 0));
    this.whole = this.position;
  }

  /** Zoom, latitude and longitude, as a link holds them. */
  get position() {
    const { lat, lng } = this.leaflet.getCenter();
    return `${this.leaflet.getZoom().toFixed(2)}/${lat.toFixed(5)}/${lng.toFixed(5)}`;
  }

  set position(text) {
    const [zoom, lat, lon] = text.split("/").map(Number);
    if ([zoom, lat, lon].every(Number.isFinite)) this.leaflet.setView([lat, lon], zoom, { animate: false });
  }

  resize() {
    if (!this.box.clientWidth) return;
    const wasWhole = this.position === this.whole;
    this.leaflet.invalidateSize({ animate: false });
    if (wasWhole) this.showAll();
    if (this.scale) drawLegend(this.card, this.scale, this.strength);
    this.draw();
  }

  isInView(cell) {
    return this.leaflet.getBounds().contains(this.shapes.centre(cell));
  }

  reveal(cell) {
    if (!this.isInView(cell)) this.leaflet.panTo(this.shapes.centre(cell), { animate: false });
  }

  /** The buttons and the keys zoom round the chosen cell. Fingers and the wheel have their own point. */
  keepChoiceInView() {
    const { leaflet } = this;
    leaflet.setZoom = (wanted) => {
      const [cell, zoom] = [this.marks[0]?.cells[0], Math.max(leaflet.getMinZoom(), Math.min(19, wanted))];
      const anchor = cell !== undefined && this.isInView(cell) ? this.shapes.centre(cell) : leaflet.getCenter();
      return leaflet.setZoomAround(anchor, zoom, { animate: false });
    };
    // Until the map is chosen, the wheel scrolls the page.
    leaflet.on("focus", () => leaflet.scrollWheelZoom.enable()).on("blur", () => leaflet.scrollWheelZoom.disable());
  }

  listen(tooltip) {
    const { leaflet, box } = this;
    const cellAt = (latlng) => this.shapes.at(latlng, this.frame.viewIn(leaflet));
    const pick = (latlng, { shiftKey, ctrlKey, metaKey }) => {
      const cell = cellAt(latlng);
      if (cell >= 0) this.onPick(cell, shiftKey || ctrlKey || metaKey);
    };
    const tell = (latlng) => {
      const [cell, { x, y }] = [cellAt(latlng), leaflet.latLngToContainerPoint(latlng)];
      tooltip.textContent = cell < 0 ? "" : this.describe(cell);
      tooltip.style.left = `${Math.max(0, Math.min(x + 14, box.clientWidth - tooltip.offsetWidth))}px`;
      tooltip.style.top = `${Math.max(0, y - tooltip.offsetHeight - 14)}px`;
    };
    leaflet.on("click", ({ latlng, originalEvent }) => pick(latlng, originalEvent));
    leaflet.on("mousemove", ({ latlng }) => tell(latlng));
    leaflet.on("mouseout blur movestart", () => (tooltip.textContent = ""));
    // Leaflet focuses the map at a click too, so only a key shows the cross.
    box.addEventListener("keyup", ({ target }) => box.classList.toggle("keyed", target === box) && tell(leaflet.getCenter()));
    box.addEventListener("pointerdown", () => box.classList.remove("keyed"));
    leaflet.on("moveend", () => box.matches(".keyed:focus") && tell(leaflet.getCenter()));
    box.addEventListener("keydown", (event) => {
      if (event.target !== box || !["Enter", " "].includes(event.key)) return;
      event.preventDefault();
      pick(leaflet.getCenter(), event);
    });
  }

  /** OpenStreetMap's terms ask for a Referer, and a page that is opened as a file sends none. */
  offerStreets(offer) {
    if (!offer) return;
    const [tick, note] = [offer.querySelector("input"), offer.querySelector("[role=status]")];
    const credit = element("a", { href: "https://www.openstreetmap.org/copyright" }, "© OpenStreetMap contributors");
    const tiles = L.tileLayer(TILES, { maxZoom: 19, referrerPolicy: "strict-origin" });
    const turn = (on, ...said) => {
      this.streets = tick.checked = on;
      this.leaflet[on ? "addLayer" : "removeLayer"](tiles);
      note.replaceChildren(...said);
      this.drawSoon();
    };
    tiles.on("tileerror", () => setTimeout(() => turn(false, "The street map could not be loaded.")));
    tick.checked = false; // Some browsers restore a tick, and only the reader may set it.
    tick.onchange = () => {
      if (!tick.checked) turn(false);
      else if (location.protocol.startsWith("http")) turn(true, credit);
      else turn(false, "OpenStreetMap gives no street map to a page that is opened as a file. It works once this page is on a website.");
    };
  }

  colour(values, scale) {
    if (scale !== this.scale) drawLegend(this.card, scale, this.strength);
    Object.assign(this, { scale, shades: shadesOf(values, scale) });
    this.drawBelow();
  }

  mark(marks) {
    this.marks = marks;
    this.drawAbove();
  }

  drawSoon(isMoving = this.isMoving) {
    this.isMoving = isMoving;
    cancelAnimationFrame(this.due);
    this.due = requestAnimationFrame(() => this.draw());
  }

  draw() {
    this.drawBelow();
    this.drawAbove();
  }

  /** Clears a canvas, and runs each step on it from a clean state. */
  drawOn(canvas, ...steps) {
    const view = this.frame.viewIn(this.leaflet);
    const density = Math.min(devicePixelRatio, 2);
    const [width, height] = [view.size.x, view.size.y].map((side) => Math.ceil(side * density) || 1);
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d");
    context.setTransform(density, 0, 0, density, 0, 0);
    context.clearRect(0, 0, width, height);
    context.lineJoin = context.lineCap = "round";
    for (const step of steps.filter(Boolean)) {
      context.save();
      step(context, view);
      context.restore();
    }
  }

  drawBelow() {
    this.below.style.opacity = this.streets ? 0.7 : 1;
    this.drawOn(
      this.below,
      !this.streets && ((context, view) => this.surroundings.drawGround(context, view)),
      this.shades && ((context, view) => this.shapes.paint(context, view, this.shades, palette(this.scale, this.strength))),
    );
  }

  drawAbove() {
    this.drawOn(
      this.above,
      (context, view) => this.surroundings.drawLines(context, view),
      this.drawMore,
      ...this.marks.toReversed().map((mark) => (context, view) => this.drawBorder(context, view, mark)),
      !this.streets && ((context, view) => this.surroundings.drawNames(context, view)),
      ...this.marks.filter(({ label }) => label).map((mark) => (context, view) => this.drawLabel(context, view, mark)),
    );
  }

  /** Every cell is stroked on a sheet of its own, and wiping the cells leaves the outer border. */
  drawBorder(context, view, { cells, colour, dashed }) {
    if (this.isMoving && cells.length > 1000) return; // It would make the map lag.
    const paths = cells.map((cell) => this.shapes.path(cell, view));
    this.drawOn((this.sheet ??= element("canvas")), (sheet) => {
      view.enter(sheet);
      for (const [style, width, dashes] of [["halo", 10, []], [colour, 7, dashed ? [5, 5] : []]]) {
        Object.assign(sheet, { strokeStyle: themed(style), lineWidth: width * view.pixel, lineCap: "butt" });
        sheet.setLineDash(dashes.map((length) => length * view.pixel));
        for (const path of paths) sheet.stroke(path);
      }
      Object.assign(sheet, { globalCompositeOperation: "destination-out", lineWidth: 2 * view.pixel });
      sheet.setLineDash([]);
      for (const path of paths) sheet.fill(path, "evenodd");
      for (const path of paths) sheet.stroke(path);
    });
    context.drawImage(this.sheet, 0, 0, view.size.x, view.size.y);
  }

  drawLabel(context, view, { cells, colour, label }) {
    const [x, y] = view.onScreen(this.frame.point(...this.shapes.centre(cells[0])));
    context.beginPath();
    context.arc(x + 16, y - 16, 9, 0, 2 * Math.PI);
    context.fillStyle = themed(colour);
    context.fill();
    Object.assign(context, { font: "700 12px system-ui, sans-serif", textAlign: "center", fillStyle: themed("card") });
    context.fillText(label, x + 16, y - 12);
  }
}
