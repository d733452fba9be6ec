import { Chart } from "../../pages/assets/chart.js";
import { PlaceMap } from "../../pages/assets/map.js";
import { byId, facts, ready, themed } from "../../pages/assets/page.js";

const STRETCH = 200; // fixes drawn as lines at a time: a whole week would be a tangle
const [{ times }, slider] = [facts, byId("first")];
const map = new PlaceMap(byId("map-card"), facts, {});
const tracks = facts.tracks.map((track) => track.map((fix) => map.frame.point(...fix)));

function dots(context, points, size) {
  for (const [x, y] of points) context.fillRect(x - size / 2, y - size / 2, size, size);
}

map.drawMore = (context, view) => {
  context.fillStyle = themed("edge");
  dots(context, tracks[0].map(view.onScreen), 3);
  for (const track of [1, 0]) {
    const points = tracks[track].slice(slider.valueAsNumber, slider.valueAsNumber + STRETCH).map(view.onScreen);
    context.strokeStyle = context.fillStyle = themed(`series-${track}`);
    context.setLineDash(track ? [4, 4] : []);
    context.stroke(new Path2D(`M${points.join("L")}`));
    dots(context, points, track ? 6 : 4);
  }
};

function show() {
  const first = slider.valueAsNumber;
  byId("stretch").textContent = slider.ariaValueText = `${times[first]} to ${times[Math.min(first + STRETCH, times.length) - 1]}`;
  map.draw();
}

Object.assign(slider, { max: Math.max(times.length - STRETCH, 0), hidden: times.length <= STRETCH, oninput: show });
show();
new Chart(byId("displacement")).show([{ ...facts.displacement, bars: true }], { title: "Metres", include: [0] }, { title: "Fixes", include: [0] });
ready();
