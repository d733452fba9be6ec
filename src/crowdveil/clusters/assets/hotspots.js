import { linearScale } from "../../pages/assets/colours.js";
import { PlaceMap } from "../../pages/assets/map.js";
import { about } from "../../pages/assets/numbers.js";
import { byId, facts, largest, ready } from "../../pages/assets/page.js";

const { spots } = facts;
let chosen = spots[0];
const map = facts.around && new PlaceMap(byId("map-card"), facts, { describe, onPick });

const atOnce = () => spots.filter(({ steps }) => steps[0] < chosen.steps[1] && chosen.steps[0] < steps[1]);

function describe(cell) {
  const [{ observed, expected, probability }, name] = [chosen.layers, facts.cells.names[cell]];
  if (observed[cell] === null) return `${name}: no count`;
  const chance = probability ? `; ${Math.round(100 * probability[cell])}% in the cluster` : "";
  return `${name}: ${about(observed[cell])} against ${about(expected[cell] ?? 0)} expected${chance}`;
}

function onPick(cell) {
  show(atOnce().find(({ cells }) => cells.includes(cell)) ?? chosen);
}

function show(spot) {
  chosen = spot;
  document.querySelectorAll(".story").forEach((card, at) => card.classList.toggle("chosen", spots[at] === spot));
  document.querySelectorAll(".members").forEach((card, at) => (card.hidden = spots[at] !== spot));
  if (!map) return;
  const values = spot.layers[byId("layer").value];
  const least = byId("layer").value === "excess" ? 8 : 1; // Mere noise must stay pale.
  map.colour(values, linearScale(Math.max(largest(values), least)));
  map.mark(
    [spot, ...atOnce().filter((other) => other !== spot)].map((each) => ({
      cells: each.cells,
      colour: each === spot ? "series-0" : "ink",
      dashed: each.p_value === null || each.p_value > facts.level,
      label: `${spots.indexOf(each) + 1}`,
    })),
  );
  map.reveal(spot.cells[0]);
}

document.querySelectorAll("[data-spot]").forEach((button, at) => {
  button.onclick = () => {
    show(spots[at]);
    byId("shown").scrollIntoView({ block: "nearest" });
  };
});
if (map) byId("layer").onchange = () => show(chosen);
if (chosen) show(chosen);
ready();
