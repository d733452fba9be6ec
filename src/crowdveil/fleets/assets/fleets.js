const APART_TO_TOGETHER = ["#2166ac", "#92c5de", "#fbfaf7", "#f9b27f", "#d6502c", "#7f1010"];
const BOTH_QUIET = [221, 226, 229];

/** Red, green and blue at a share of the way along some colours. */
function gradient(stops) {
  const channels = stops.map((hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)));
  const shades = Array.from({ length: 256 }, (_, shade) => {
    const along = (shade / 256) * (stops.length - 1);
    const [from, to] = channels.slice(Math.floor(along));
    return from.map((value, i) => Math.round(value + (to[i] - value) * (along % 1)));
  });
  return (share) => shades[Math.max(0, Math.min(255, Math.floor(256 * share)))];
}

function drawLegend(card, stops, ticks) {
  card.querySelector(".ramp").style.background = `linear-gradient(to right, ${stops})`;
  for (const [share, value] of ticks) {
    const label = card.querySelector(".ticks").appendChild(document.createElement("span"));
    label.textContent = value.toLocaleString("en", { maximumSignificantDigits: 2 }).replace("-", "−");
    label.style.left = `${100 * share}%`;
  }
}

const largestOf = (values) => values.reduce((most, value) => Math.max(most, value), 1e-3);

function entropyColours(card, entropy) {
  const [top, colourAt] = [largestOf(entropy), gradient(RAMP)];
  drawLegend(card, RAMP, [0, 0.5, 1].map((share) => [share, share * top]));
  return (cell) => colourAt(entropy[cell] / top);
}

/** By the signed square root, so that a few strong places do not wash out the rest. */
function scoreColours(card, scores, quiet) {
  const [top, colourAt] = [largestOf(scores.map(Math.abs)), gradient(APART_TO_TOGETHER)];
  const shareOf = (score) => 0.4 + (score < 0 ? -0.4 : 0.6) * Math.sqrt(Math.abs(score) / top);
  drawLegend(card, APART_TO_TOGETHER, [-top, 0, top / 4, top].map((score) => [shareOf(score), score]));
  return (cell) => (quiet[cell] ? BOTH_QUIET : colourAt(shareOf(scores[cell])));
}

async function start() {
  const { lattice, outlines, labels } = await unpack("facts").json();
  const values = new Float32Array(await unpack("values").arrayBuffer());
  const cells = lattice ? lattice[4] * lattice[5] : labels.length;
  const layer = (number) => values.subarray(number * cells, (number + 1) * cells);

  const maps = [...document.querySelectorAll("[data-layer]")].map((card) => {
    const [number, tooltip] = [Number(card.dataset.layer), card.querySelector(".tooltip")];
    const [canvas, shown] = [card.querySelector("canvas"), layer(number)];
    const handlers = {
      onPick: select,
      onHover(cell, event) {
        tooltip.hidden = cell < 0;
        if (cell < 0) return;
        tooltip.textContent = `${lattice ? `Cell ${cell}` : labels[cell]}: ${shown[cell].toFixed(2)}`;
        tooltip.style.left = `${Math.min(event.offsetX + 12, canvas.clientWidth - tooltip.offsetWidth)}px`;
        tooltip.style.top = `${Math.max(event.offsetY - 30, 0)}px`;
      },
      onTileError() {
        card.querySelector(".credit").textContent = "The street map could not be loaded";
      },
    };
    const colourOf = number === 2 ? scoreColours(card, shown, layer(3)) : entropyColours(card, shown);
    const map = lattice ? new LatticeMap(canvas, lattice, handlers) : new CellMap(canvas, outlines, handlers);
    if (lattice) map.paint(colourOf);
    else map.colours = labels.map((_, cell) => `rgb(${colourOf(cell)})`);
    card.querySelector(".closer").onclick = () => map.zoomBy(1.6);
    card.querySelector(".further").onclick = () => map.zoomBy(1 / 1.6);
    return map;
  });

  const buttons = [...document.querySelectorAll("[data-place]")];
  function select(cell) {
    for (const map of maps) {
      map[lattice ? "chosen" : "selected"] = cell;
      map.draw();
    }
    for (const button of buttons) {
      button.closest("tr").classList.toggle("chosen", Number(button.dataset.place) === cell);
    }
  }
  buttons.forEach((button) => (button.onclick = () => select(Number(button.dataset.place))));

  byId("base-map").checked = false; // Some browsers restore a tick, and only the reader may set it.
  byId("base-map").onchange = ({ target }) => {
    for (const map of maps) {
      const credit = map.canvas.parentElement.querySelector(".credit");
      [credit.hidden, credit.textContent] = [!target.checked, "© OpenStreetMap contributors"];
      map.streets = target.checked;
      map.tiles.clear();
      map.draw();
    }
  };
  select(buttons.length ? Number(buttons[0].dataset.place) : -1);
  document.body.dataset.ready = "true";
}

start();
