const RAMP = ["#fcfdf6", "#d7eec8", "#8fd0bb", "#43a7bf", "#2670aa", "#233c86", "#111a4a"];
const byId = (id) => document.getElementById(id);

function unpack(id) {
  const text = atob(byId(id).textContent);
  const bytes = new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

/** Colours by the square root of the count, so that quiet places still differ. */
function colourScale(top) {
  const channels = RAMP.map((hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)));
  const shades = Array.from({ length: 256 }, (_, shade) => {
    const along = (shade / 256) * (RAMP.length - 1);
    const [from, to] = channels.slice(Math.floor(along));
    return `rgb(${from.map((value, i) => Math.round(value + (to[i] - value) * (along % 1)))})`;
  });
  byId("ramp").style.background = `linear-gradient(to right, ${RAMP})`;
  for (const tick of new Set([0, ...[0.06, 0.25, 1].map((share) => roundBelow(share * top))])) {
    const label = byId("ticks").appendChild(document.createElement("span"));
    label.textContent = tick.toLocaleString("en");
    label.style.left = `${100 * Math.sqrt(tick / top)}%`;
  }
  return (count) => shades[Math.min(255, Math.floor(256 * Math.sqrt(count / top)))];
}

async function start() {
  const facts = await unpack("facts").json();
  const values = new Float32Array(await unpack("values").arrayBuffer());
  document.head.appendChild(document.createElement("script")).text = await unpack("plotly").text();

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
    if (!ranked.length) byId("busiest").insertRow().insertCell().textContent = "Nobody can be made out.";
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
