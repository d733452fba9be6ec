import { facts } from "./page.js";

const [TENTHS, WHOLE] = [1, 0].map((maximumFractionDigits) => new Intl.NumberFormat("en", { maximumFractionDigits }));

/** Rounded once, and just as `wording.about` does. */
export const about = (count) => (count < 10 ? TENTHS : WHOLE).format(count.toFixed(9));
export const likely = ({ low, high }) => (facts.isExact ? "exact" : `${about(low)} to ${about(high)}`);
export const inWords = (reading) => (facts.isExact ? about(reading.count) : `about ${about(reading.count)}, likely ${likely(reading)}`);
export const short = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 }).replace("-", "−");

/** The largest of 1, 2 or 5 times a power of ten that is not above `value`. */
export function roundBelow(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([5, 2].find((factor) => factor * power <= value) ?? 1);
}
