/** Sums over cells and frames, with their 90% intervals. `to` is the first frame outside. */
const Z_90 = 1.6448536269514722;

/** One thing that was counted: its figures by frame and cell, as `layers.py` sent them. */
export class Layer {
  constructor(facts, frames, isComplete) {
    Object.assign(this, facts, { frames, isComplete, size: facts.count.length / frames });
  }

  /** `cells` is null for the whole area, which may hold cells that the page leaves out. */
  sum(cells, from, to) {
    if (cells?.length === 1 && to - from === 1 && this.publishedAsIs) return this.added(cells, from, to);
    const isWhole = to - from === this.frames;
    const isAll = !cells || (cells.length === this.size && this.isComplete);
    if (isAll && isWhole && this.overall) return ends(this.overall, [0]);
    if (isAll && this.totals) return ends(this.totals, between(from, to));
    if (isWhole && this.byCell) return ends(this.byCell, cells);
    const chosen = cells ?? between(0, this.size);
    return this.terms ? this.measured(chosen, from, to) : this.added(chosen, from, to);
  }

  /** As if every error went the same way, which is never too narrow. */
  added(cells, from, to) {
    const { count, low, high, spread } = this;
    const sum = { count: 0, low: 0, high: 0 };
    let reach = 0;
    for (let frame = from; frame < to; frame++) {
      for (const cell of cells) {
        const at = frame * this.size + cell;
        sum.count += count[at];
        sum.low += Math.min(low[at], count[at]);
        sum.high += Math.max(high[at], count[at]);
        reach += spread ? Z_90 * spread[at] : 0;
      }
    }
    return reach && cells.length * (to - from) > 1 ? whole(sum.count, Math.min(sum.low, sum.count - reach), Math.max(sum.high, sum.count + reach)) : sum;
  }

  /** What `estimate/sums.py` finds. The values of a breakdown have their own noise, and share a scale factor. */
  measured(cells, from, to) {
    let [plain, variance, shared] = [0, 0, 0];
    for (const terms of this.terms) {
      const own = plainSum(terms, this.size, cells, from, to);
      const error = (this.sharedError ?? 0) * Math.max(own.plain, 0);
      [plain, variance, shared] = [plain + own.plain, variance + own.variance - error ** 2, shared + error];
    }
    const reach = Z_90 * Math.sqrt(Math.max(variance + shared ** 2, 0));
    return whole(this.added(cells, from, to).count, plain - reach, Math.max(plain, 0) + reach);
  }

  /** Every cell's count, summed over some frames. */
  counts(from, to) {
    const sums = new Float64Array(this.size);
    for (let frame = from; frame < to; frame++) {
      for (let cell = 0; cell < this.size; cell++) sums[cell] += this.count[frame * this.size + cell];
    }
    return sums;
  }
}

const between = (from, to) => Int32Array.from({ length: to - from }, (_, at) => from + at);

function whole(count, low, high) {
  return { count, low: Math.max(Math.floor(Math.min(low, count)), 0), high: Math.ceil(Math.max(high, count)) };
}

function ends(figures, indices) {
  const [count, low, high] = figures.map((values) => indices.reduce((sum, at) => sum + values[at], 0));
  return { count, low, high };
}

function plainSum(terms, size, cells, from, to) {
  const sums = { plain: 0, variance: 0, scaled: 0, crowds: 0, biased: 0, count: 0 };
  for (const cell of cells) {
    let [biased, uneven] = [0, 0];
    for (let frame = from; frame < to; frame++) {
      const at = frame * size + cell;
      const count = terms.count[at];
      sums.count += count;
      sums.plain += terms.plain[at];
      sums.crowds += terms.crowds[at];
      sums.variance += terms.noise[frame] + terms.luck[frame] * count;
      sums.scaled += terms.scale[frame] * count;
      biased += terms.bias[frame] * count;
      uneven += terms.covered[frame] * count;
    }
    sums.variance += biased ** 2 + (uneven * terms.uneven[cell]) ** 2;
    sums.biased += biased;
  }
  sums.variance += (terms.together * sums.biased) ** 2 * Math.max(1 - sums.count / terms.total, 0);
  const [totals, habits] = [byTotals(terms, cells.length, from, to), byHabits(terms.habits, size, cells, from, to)];
  const { shift, saved } = habits.saved > totals.saved ? habits : totals;
  const variance = sums.variance + sums.crowds ** 2;
  const counted = Math.max(sums.plain, 0) + Z_90 * Math.sqrt(variance);
  const [plain, sd] = [sums.plain + shift, Math.sqrt(Math.max(variance - saved, 0))];
  const [span, stay] = [terms.span, terms.stay].map((each) => Math.min(added(each.slice(from, to)), 1));
  const more = beyond(terms.leeway, cells, { plain, sd, counted, span, stay });
  return { plain: plain + more / 2, variance: (sd + Math.abs(more) / 2 / Z_90) ** 2 + sums.scaled ** 2 };
}

/** How far one end of the interval moves out, as `estimate/leeway.py` finds it. */
function beyond(leeway, cells, { plain, sd, counted, span, stay }) {
  const over = (values, power = 1) => cells.reduce((sum, cell) => sum + values[cell] ** power, 0);
  const [unseen, lost] = [Math.max(counted - plain - Z_90 * sd, 0), (leeway.ends[1] - 1) * counted];
  const elsewhere = 1 - over(leeway.shares) ** 4;
  if (!span) return stay * (unseen + Math.min(lost, leeway.dropped)) * elsewhere;
  const more = added(
    leeway.surplus.map((layer, at) => {
      const [read, error] = [over(layer), Math.sqrt(over(leeway.sd[at], 2))];
      const rises = read > -error;
      return within(Math.abs(read) / error - 1, rises ? span : 0, 1) * (read + (rises ? error : -error));
    }),
  );
  const least = (leeway.ends[0] - 1) * Math.max(plain, 0);
  return within(Math.max(more, more * leeway.whole), least, unseen + lost) * elsewhere;
}

const added = (values) => values.reduce((sum, value) => sum + value, 0);

const within = (value, least, most) => Math.min(Math.max(value, least), most);

function byTotals(terms, cells, from, to) {
  const over = (values) => added(values.slice(from, to));
  return { shift: cells * over(terms.shift), saved: cells ** 2 * over(terms.saved) };
}

function byHabits(parts, size, cells, from, to) {
  const biased = new Float64Array(cells.length);
  let [shift, saved] = [0, 0];
  for (const [insides, noises, gaps, biases] of parts) {
    noises.forEach((noise, band) => {
      let inside = 0;
      for (let frame = from; frame < to; frame++) inside += insides[frame * noises.length + band];
      if (!inside) return;
      for (let at = 0; at < cells.length; at++) {
        const bias = biases[band * size + cells[at]];
        const gain = inside / (noise + parts.length * noises.length * bias ** 2);
        shift += gain * gaps[band * size + cells[at]];
        saved += gain * (2 * inside - gain * noise);
        biased[at] += gain * bias;
      }
    });
  }
  return { shift, saved: biased.reduce((left, bias) => left - bias ** 2, saved) };
}
