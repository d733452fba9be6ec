/** A release's page: ties the controls to the view, and redraws what a change touches. */
import { rootScale } from "../colours.js";
import { PlaceMap } from "../map.js";
import { inWords } from "../numbers.js";
import { byId, facts, largest, range, ready } from "../page.js";
import { keepInAddress } from "../sharing.js";
import { Chosen, groups } from "./chosen.js";
import { Flows } from "./flows.js";
import { PlaceList } from "./list.js";
import { FRAMES, layers, view } from "./view.js";

const map = new PlaceMap(byId("map-card"), facts, {
  describe: (cell) => `${facts.cells.names[cell]}: ${inWords(view.reading([cell], ...view.shown))}`,
  onPick: (cell, adding) => pick(cell, adding || byId("several").checked),
});
const [list, chosen] = [new PlaceList(change, pick), new Chosen(change, pick)];
const flows = facts.flows && new Flows(map, pick);
let remember = () => {};

function pick(cell, adding) {
  const others = view.places.filter((other) => other !== cell);
  const wasChosen = others.length < view.places.length;
  change({ places: adding ? (wasChosen ? others : [...others, cell]) : [cell] });
  if (!adding || !wasChosen) map.reveal(cell);
}

/** All frames share one scale, so that colours can be compared as the slider moves. */
function scaleOf(values) {
  if (view.overPeriod) return rootScale(Math.max(largest(values), 1));
  return (view.layer.scale ??= rootScale(Math.max(largest(view.layer.count) / view.divisor(0, 1), 1)));
}

function change(changes) {
  Object.assign(view, changes);
  const touches = (...names) => names.some((name) => name in changes);
  const divisor = view.divisor(...view.shown);
  const values = view.layer.counts(...view.shown).map((count) => count / divisor);
  map.colour(values, scaleOf(values));
  flows?.show();
  if (flows || touches("places")) map.mark(view.places.length ? groups() : []);
  if (touches("places", "layer")) chosen.showSeries();
  if (touches("places", "layer", "from", "to")) chosen.showSums();
  chosen.showTime();
  list.show(values);
  showControls();
  remember();
}

function showControls() {
  const mean = view.overPeriod && !facts.addsUp && FRAMES > 1 ? ", on average" : "";
  byId("moment").textContent = view.caption;
  for (const each of document.querySelectorAll(".shown")) each.textContent = view.layer.name + mean;
  byId("clear").hidden = !view.places.length;
  byId("layer").value = layers.indexOf(view.layer);
  Object.assign(byId("time"), { value: view.frame, ariaValueText: facts.captions[view.frame] });
  byId("period-name").textContent = view.to - view.from < FRAMES ? "Chosen period" : "Whole period";
  byId("over-period").checked = view.overPeriod;
}

let playing = null;
byId("play").onclick = () => {
  playing = playing ? clearInterval(playing) : setInterval(() => change({ frame: (view.frame + 1) % FRAMES, overPeriod: false }), 300);
  byId("reading").ariaLive = playing ? "off" : "polite";
  byId("play").textContent = playing ? "Pause" : "Play";
};
byId("time").max = FRAMES - 1;
byId("time").oninput = ({ target }) => change({ frame: target.valueAsNumber, overPeriod: false });
byId("over-period").onchange = ({ target }) => change({ overPeriod: target.checked });
byId("layer").append(...layers.map(({ name }, at) => new Option(name, at)));
byId("layer").onchange = ({ target }) => change({ layer: layers[target.value] });
byId("clear").onclick = () => change({ places: [] });
byId("choose-seen").onclick = () => change({ places: range(0, view.layer.size).filter((cell) => map.isInView(cell)) });

remember = keepInAddress(
  byId("copy-link"),
  () => [...view.link, ...(map.position === map.whole ? [] : [["map", map.position]])],
  (link) => {
    view.follow(link);
    if (link.has("map")) map.position = link.get("map");
    else map.showAll();
    change({ places: view.places });
  },
);
map.leaflet.on("moveend", remember);
ready();
