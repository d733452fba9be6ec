/** A map with borders round groups of cells. */
class ClusterMap extends CellMap {
  draw() {
    super.draw();
    const { context, scale } = this;
    if (!scale || !this.groups) return;
    const corner = this.world(0, 0);
    const pixel = 1 / (scale * this.unit);
    for (const { cells, colour, dashed } of this.groups) {
      // Every cell is stroked on a sheet of its own, and wiping the cells leaves the outer border.
      const sheet = new OffscreenCanvas(this.canvas.width, this.canvas.height).getContext("2d");
      sheet.setTransform(context.getTransform());
      sheet.translate((this.extent[0] - corner[0]) * scale, (this.extent[1] - corner[1]) * scale);
      sheet.scale(1 / pixel, 1 / pixel);
      Object.assign(sheet, { strokeStyle: colour, lineWidth: 8 * pixel, lineJoin: "round" });
      sheet.setLineDash(dashed ? [5 * pixel, 4 * pixel] : []);
      for (const cell of cells) sheet.stroke(this.paths[cell]);
      Object.assign(sheet, { globalCompositeOperation: "destination-out", lineWidth: 2 * pixel });
      sheet.setLineDash([]);
      for (const cell of cells) {
        sheet.fill(this.paths[cell], "evenodd");
        sheet.stroke(this.paths[cell]);
      }
      context.drawImage(sheet.canvas, 0, 0, this.canvas.clientWidth, this.canvas.clientHeight);
    }
  }

  drawScaleBar() {
    if (this.onEarth) super.drawScaleBar();
  }
}

/** The usual scale lifts small values, which here are noise. Draws the legend. */
function linearScale(top) {
  const colourOf = colourScale(1, byId("ramp"), document.createElement("div"));
  const step = roundBelow(top / 3);
  byId("ticks").replaceChildren();
  for (let tick = 0; tick * step <= top * 1.001; tick++) {
    const label = byId("ticks").appendChild(document.createElement("span"));
    label.textContent = (tick * step).toLocaleString("en");
    label.style.left = `${(100 * tick * step) / top}%`;
  }
  return (value) => colourOf((value / top) ** 2);
}

async function start() {
  const facts = await unpack("facts").json();
  const rows = [...document.querySelectorAll("#clusters tbody tr")];
  let chosen = 0;
  const map = facts.outlines && makeMap();

  function show(number) {
    chosen = number;
    rows.forEach((row, at) => row.setAttribute("aria-selected", at === number));
    document.querySelectorAll(".members").forEach((card, at) => (card.hidden = at !== number));
    if (!map) return;
    const cluster = facts.clusters[number];
    const values = cluster[byId("layer").value];
    const colourOf = linearScale(values.reduce((top, value) => Math.max(top, value), 1));
    map.colours = values.map((value) => (value === null ? "#b9c2c6" : colourOf(Math.max(value, 0))));
    const atOnce = ({ steps }) => steps[0] < cluster.steps[1] && cluster.steps[0] < steps[1];
    map.groups = [...facts.clusters.filter((other) => other !== cluster && atOnce(other)), cluster].map(
      (each) => ({ cells: each.cells, colour: each === cluster ? "#e2562b" : "#17262e", dashed: !each.significant }),
    );
    map.draw();
  }

  function describe(cell) {
    const { observed, expected, probability } = facts.clusters[chosen];
    if (observed[cell] === null) return `${facts.labels[cell]}: no count`;
    const chance = probability ? `; ${Math.round(100 * probability[cell])}% in the cluster` : "";
    const [count, due] = [observed[cell], expected[cell]].map((value) => value.toLocaleString("en", { maximumFractionDigits: 1 }));
    return `${facts.labels[cell]}: ${count} against ${due} expected${chance}`;
  }

  function makeMap() {
    const [tooltip, credit] = [byId("tooltip"), byId("credit")];
    const made = new ClusterMap(byId("map"), facts.outlines, {
      onPick(cell) {
        const group = made.groups.find(({ cells }) => cells.includes(cell));
        if (group) show(facts.clusters.findIndex(({ cells }) => cells === group.cells));
      },
      onHover(cell, { offsetX, offsetY }) {
        tooltip.hidden = cell < 0;
        if (cell < 0) return;
        tooltip.textContent = describe(cell);
        tooltip.style.left = `${Math.min(offsetX + 12, made.canvas.clientWidth - tooltip.offsetWidth)}px`;
        tooltip.style.top = `${Math.max(offsetY - 50, 0)}px`;
      },
      onTileError: () => (credit.textContent = "The street map could not be loaded"),
    });
    made.onEarth = facts.onEarth;
    byId("layer").onchange = () => show(chosen);
    byId("zoom-in").onclick = () => {
      // Zooming heads for the chosen cluster.
      const boxes = facts.clusters[chosen].cells.map((cell) => made.boxes[cell]);
      const [left, top, right, bottom] = CellMap.boxAround(boxes.flatMap(([l, t, r, b]) => [[l, t], [r, b]]));
      made.centre = [(left + right) / 2, (top + bottom) / 2];
      made.zoomBy(1.6);
    };
    byId("zoom-out").onclick = () => made.zoomBy(1 / 1.6);
    byId("base-map").onchange = ({ target }) => {
      [made.streets, credit.hidden] = [target.checked, !target.checked];
      credit.textContent = "© OpenStreetMap contributors";
      made.draw();
    };
    return made;
  }

  rows.forEach((row, at) => (row.onclick = () => show(at)));
  show(0);
  document.body.dataset.ready = "true";
}

start();
