import { Chart } from "../../pages/assets/chart.js";
import { seriesColour } from "../../pages/assets/colours.js";
import { short } from "../../pages/assets/numbers.js";
import { byId, facts, ready } from "../../pages/assets/page.js";

const MECHANISMS = ["dp", "pamdrm-agg", "pamdrm-user", "adversarial", "dmlm", "true counts", "suppression", "eopdpr"];
const percent = (share) => `${short(100 * share)}%`;

/** One curve for each mechanism that has this figure. */
function curves(points, across, down) {
  return MECHANISMS.flatMap((name, at) => {
    const own = points.filter((point) => point.mechanism === name && across(point) !== null);
    const [x, y] = [own.map(across), own.map(down)];
    const describe = (point) => `${name} ${own[point].setting ?? ""}: ${short(x[point])}, error ${short(y[point])}`;
    return own.length ? { name, x, y, describe, colour: seriesColour(at), symbol: at } : [];
  });
}

// Gains under 5% are too slight to matter, so no axis magnifies them.
const gain = { title: "Gain over the control", format: percent, include: [0, 0.05] };
const axes = {
  epsilon_whole_period: { title: "ε for the whole period", kind: "log" },
  aggregate_bits_per_step: { title: "Bits a step", kind: "log" },
  membership_auc: { title: "AUC", include: [0.5] },
  informed_auc: { title: "AUC", include: [0.5] },
  localisation_gain: gain,
  recovery_gain: gain,
};
for (const [name, axis] of Object.entries(axes).filter(([id]) => byId(id))) {
  const series = curves(facts.points, (point) => point[name], (point) => point.rmse);
  const [x, zeros] = [d3.extent([...series.flatMap((each) => each.x), ...(axis.include ?? [])]), facts.rmse_of_zeros];
  const line = { x, y: [zeros, zeros], colour: "var(--soft)", dash: "2 3", describe: () => `Publishing zeros: ${short(zeros)}` };
  new Chart(byId(name)).show(series.length ? [line, ...series] : [], axis, { title: "RMSE of a count", include: [0] });
}

const group = facts.small_group;
if (group) {
  const bits = { title: "Bits a step", include: [0] };
  const draw = (id, x, y, axis) => new Chart(byId(id)).show(curves(group.points, x, y), axis, { title: "Error", include: [0] });
  draw("group-aggregate", (point) => point.aggregate_bits_per_step, (point) => point.distortion, bits);
  draw("group-user", (point) => point.worst_user_bits_per_step, (point) => point.distortion, bits);
  const include = [group.prior_alone, group.true_counts].map((errors) => 1 - errors.distance);
  const chance = { title: "Chance given to the right place", format: percent, include };
  draw("group-attack", (point) => 1 - point.attack.distance, (point) => point.distortion_on_traces, chance);
}
ready();
