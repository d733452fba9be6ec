/** Colour scales. Each gets steadily darker or lighter, so it reads the same without its hues. */
import { roundBelow, short } from "./numbers.js";
import { element, range, themed } from "./page.js";

export const SHADES = 64;
export const BLANK = SHADES; // the shade of a cell that has no value
export const seriesColour = (number) => `var(--series-${number % 8})`;

/** Red, green, blue and opacity of each shade. The land shows through where there is nobody. */
export function palette({ ramp, zero }, strength) {
  const stops = themed(ramp).split(" ");
  const colour = d3.scale.linear().domain(stops.map((_, at) => at / (stops.length - 1))).range(stops).interpolate(d3.interpolateLab);
  const shades = range(0, SHADES).map((shade) => {
    const share = shade / (SHADES - 1);
    const { r, g, b } = d3.rgb(colour(share));
    return [r, g, b, strength * Math.min(0.9, (4.5 * Math.abs(share - zero)) ** 1.5)];
  });
  return [...shades, [128, 128, 128, 0.3]];
}

/** By the square root, so that quiet places still differ. */
export function rootScale(top) {
  const ticks = [0, ...[0.06, 0.3, 1].map((share) => roundBelow(share * top))];
  return { ramp: "ramp", zero: 0, ticks, share: (value) => Math.sqrt(Math.max(value, 0) / top) };
}

export function linearScale(top) {
  const ticks = d3.scale.linear().domain([0, top]).ticks(4);
  return { ramp: "ramp", zero: 0, ticks, share: (value) => value / top };
}

export function signedScale(top) {
  const ticks = [-roundBelow(top), 0, roundBelow(top)];
  return { ramp: "signed-ramp", zero: 0.5, ticks, share: (value) => 0.5 + 0.5 * Math.sign(value) * Math.sqrt(Math.abs(value) / top) };
}

export function shadesOf(values, scale) {
  const shades = new Uint8Array(values.length);
  values.forEach((value, cell) => {
    shades[cell] = Number.isFinite(value) ? Math.round((SHADES - 1) * Math.max(0, Math.min(1, scale.share(value)))) : BLANK;
  });
  return shades;
}

export function drawLegend(legend, scale, strength) {
  const stops = palette(scale, strength).slice(0, SHADES).map((shade) => `rgba(${shade})`);
  legend.querySelector(".ramp").style.backgroundImage = `linear-gradient(to right, ${stops})`;
  const ticks = scale.ticks.map((tick) => element("span", { style: `left: ${100 * scale.share(tick)}%` }, short(tick)));
  legend.querySelector(".ticks").replaceChildren(...ticks);
}
