import { linearScale, signedScale } from "../../pages/assets/colours.js";
import { PlaceMap } from "../../pages/assets/map.js";
import { short } from "../../pages/assets/numbers.js";
import { facts, largest, ready } from "../../pages/assets/page.js";

const [SCORES, QUIET] = [2, 3];
const buttons = [...document.querySelectorAll("[data-place]")];

const maps = [...document.querySelectorAll("[data-layer]")].map((card) => {
  const number = Number(card.dataset.layer);
  const values = facts.layers[number];
  const nameOf = (cell) => facts.cells.names?.[cell] ?? `Cell ${cell}`;
  const map = new PlaceMap(card, facts, { describe: (cell) => `${nameOf(cell)}: ${short(Number(values[cell].toFixed(2)) || 0)}`, onPick: select });
  const drawn = values.map((value, cell) => (number === SCORES && facts.layers[QUIET][cell] ? NaN : value));
  map.colour(drawn, (number === SCORES ? signedScale : linearScale)(Math.max(largest(drawn.map(Math.abs)), 1e-3)));
  return map;
});

function select(cell) {
  for (const map of maps) {
    map.mark([{ cells: [cell], colour: "ink" }]);
    map.reveal(cell);
  }
  for (const button of buttons) button.closest("tr").classList.toggle("chosen", Number(button.dataset.place) === cell);
}

for (const button of buttons) button.onclick = () => select(Number(button.dataset.place));
buttons[0]?.click();
ready();
