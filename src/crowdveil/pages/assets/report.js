async function start() {
  const facts = await unpack("facts").json();
  const values = new Float32Array(await unpack("values").arrayBuffer());
  await loadPlotly();

  const [frames, cells] = [facts.times.length, facts.labels.length];
  const reading = (frame, cell) => [0, 1, 2].map((part) => values[(part * frames + frame) * cells + cell]);
  const countsAt = (frame) => values.subarray(frame * cells, (frame + 1) * cells);
  const largest = (series) => series.reduce((best, value, i) => (value > series[best] ? i : best), 0);
  const peak = largest(values.subarray(0, frames * cells));
  const colourOf = colourScale(Math.max(values[peak], 1));
  const [slider, tooltip] = [byId("time"), byId("tooltip")];
  const charts = [byId("cell-chart"), byId("total-chart")];

  const map = new CellMap(byId("map"), facts.outlines, {
    onPick: select,
    onHover(cell, event) {
      tooltip.hidden = cell < 0;
      if (cell < 0) return;
      tooltip.textContent = `${facts.labels[cell]}: ${formatCount(countsAt(slider.valueAsNumber)[cell])}`;
      tooltip.style.left = `${Math.min(event.offsetX + 12, map.canvas.clientWidth - tooltip.offsetWidth)}px`;
      tooltip.style.top = `${Math.max(event.offsetY - 30, 0)}px`;
    },
    onTileError() {
      byId("credit").textContent = "The street map could not be loaded";
    },
  });

  function select(cell) {
    map.selected = cell;
    const [lat, lon] = facts.centres[cell];
    byId("cell-name").textContent = facts.labels[cell];
    byId("cell-place").textContent =
      `${Math.abs(lat)}° ${lat < 0 ? "S" : "N"}, ${Math.abs(lon)}° ${lon < 0 ? "W" : "E"}`;
    const series = facts.times.map((_, frame) => reading(frame, cell));
    drawSeries(charts[0], facts.times, [0, 1, 2].map((part) => series.map((step) => step[part])));
    show(slider.valueAsNumber);
  }

  function show(frame) {
    slider.value = frame;
    slider.setAttribute("aria-valuetext", facts.captions[frame]);
    byId("moment").textContent = facts.captions[frame];
    byId("cell-reading").textContent = describeCount(...reading(frame, map.selected));
    map.colours = Array.from(countsAt(frame), colourOf);
    map.draw();
    charts.forEach((chart) => markTime(chart, facts.times[frame]));
    listBusiest(frame);
  }

  function listBusiest(frame) {
    const counts = countsAt(frame);
    const ranked = [...counts.keys()].filter((cell) => counts[cell] > 0).sort((a, b) => counts[b] - counts[a]);
    byId("busiest").replaceChildren();
    for (const cell of ranked.slice(0, 6)) {
      const [count, low, high] = reading(frame, cell);
      const row = byId("busiest").insertRow();
      const button = row.insertCell().appendChild(document.createElement("button"));
      button.textContent = facts.labels[cell];
      button.onclick = () => select(cell);
      row.insertCell().textContent = formatCount(count);
      row.insertCell().textContent = formatInterval(low, high);
    }
    if (!ranked.length) byId("busiest").insertRow().insertCell().textContent = "Nothing can be made out.";
  }

  let playing = null;
  byId("play").onclick = () => {
    const next = () => show((slider.valueAsNumber + 1) % frames);
    playing = playing ? clearInterval(playing) : setInterval(next, 300);
    byId("play").textContent = playing ? "Pause" : "Play";
  };
  slider.oninput = () => show(slider.valueAsNumber);
  byId("zoom-in").onclick = () => map.zoomBy(1.6);
  byId("zoom-out").onclick = () => map.zoomBy(1 / 1.6);
  byId("base-map").checked = false; // Some browsers restore a tick, and only the reader may set it.
  byId("base-map").onchange = ({ target }) => {
    map.streets = target.checked;
    map.tiles.clear();
    byId("credit").hidden = !target.checked;
    byId("credit").textContent = "© OpenStreetMap contributors";
    map.draw();
  };

  drawSeries(charts[1], facts.times, facts.totals);
  slider.max = frames - 1;
  slider.value = Math.floor(peak / cells);
  select(peak % cells);
  charts.forEach((chart) => chart.on("plotly_click", ({ points }) => show(points[0].pointIndex)));
  document.body.dataset.ready = "true";
}

start();
