const RAMP = ["#fcfdf6", "#d7eec8", "#8fd0bb", "#43a7bf", "#2670aa", "#233c86", "#111a4a"];
const byId = (id) => document.getElementById(id);

function unpack(id) {
  const text = atob(byId(id).textContent);
  const bytes = new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

async function loadPlotly() {
  document.head.appendChild(document.createElement("script")).text = await unpack("plotly").text();
}

/** Colours by the square root of the count, so that quiet places still differ. Draws the legend. */
function colourScale(top, ramp = byId("ramp"), ticks = byId("ticks")) {
  const channels = RAMP.map((hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)));
  const shades = Array.from({ length: 256 }, (_, shade) => {
    const along = (shade / 256) * (RAMP.length - 1);
    const [from, to] = channels.slice(Math.floor(along));
    return `rgb(${from.map((value, i) => Math.round(value + (to[i] - value) * (along % 1)))})`;
  });
  ramp.style.background = `linear-gradient(to right, ${RAMP})`;
  for (const tick of new Set([0, ...[0.06, 0.25, 1].map((share) => roundBelow(share * top))])) {
    const label = ticks.appendChild(document.createElement("span"));
    label.textContent = tick.toLocaleString("en");
    label.style.left = `${100 * Math.sqrt(tick / top)}%`;
  }
  return (count) => shades[Math.min(255, Math.floor(256 * Math.sqrt(count / top)))];
}
