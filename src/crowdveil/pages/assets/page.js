/** What every page starts from. Importing it loads Leaflet (`L`), D3 (`d3`) and the page's data. */
import { unpack } from "./unpacking.js";

const [libraries, unpacked] = await Promise.all([unpack("libraries"), unpack("facts")]);
for (const text of libraries) document.head.append(element("script", { text }));

export const facts = unpacked;
export const byId = (id) => document.getElementById(id);
export const range = (from, to) => Array.from({ length: to - from }, (_, at) => from + at);
export const largest = (values) => values.reduce((most, value) => (value > most ? value : most), 0);

/** Children are nodes or text, so no name is ever read as markup. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** A colour of the theme that is in force, such as `ink`. */
export function themed(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** Paper has its own theme and widths, and there is no time for an observer to notice them. */
export function onRestyle(redraw) {
  for (const query of ["print", "(prefers-color-scheme: dark)"]) matchMedia(query).addEventListener("change", redraw);
}

export function ready() {
  document.body.dataset.ready = "true";
}

let folded = [];
addEventListener("beforeprint", () => {
  folded = document.querySelectorAll("details:not([open])");
  for (const details of folded) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of folded) details.open = false;
});
