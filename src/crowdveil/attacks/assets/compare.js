const LOOKS = {
  dp: ["#14617a", "circle"],
  "pamdrm-agg": ["#e2562b", "square"],
  "pamdrm-user": ["#d99a1c", "diamond"],
  adversarial: ["#3f8fd6", "triangle-down"],
  dmlm: ["#7a4fb0", "triangle-up"],
  suppression: ["#2e7d4f", "x"],
  eopdpr: ["#c2417f", "cross"],
  "true counts": ["#17262e", "star"],
};

/** One curve for each mechanism that has this figure. */
function curves(points, x, y) {
  return Object.entries(LOOKS).flatMap(([name, [color, symbol]]) => {
    const own = points.filter((point) => point.mechanism === name && x(point) !== null);
    if (!own.length) return [];
    return {
      name,
      x: own.map(x),
      y: own.map(y),
      mode: "lines+markers+text",
      text: own.map((point) => (point.setting === "15 or fewer" ? "≤ 15" : "")),
      textposition: "top center",
      textfont: { color },
      cliponaxis: false,
      hovertext: own.map((point) => point.setting ?? ""),
      hovertemplate: `${name} %{hovertext}<br>%{x:.3g}, error %{y:.3g}<extra></extra>`,
      line: { color, width: 1.5 },
      marker: { color, symbol, size: 7 },
    };
  });
}

async function start() {
  const scores = await unpack("scores").json();
  await loadPlotly();
  const titled = (text, more) => ({ title: { text }, ...more });
  const [logarithmic, percent] = [{ type: "log", dtick: 1 }, { tickformat: ".1~%" }];
  // Gains under 5% are too slight to matter, so no axis magnifies them.
  const gain = titled("Gain over the control", { ...percent, autorangeoptions: { include: [0, 0.05] } });
  const axes = {
    epsilon_whole_period: titled("ε for the whole period", logarithmic),
    aggregate_bits_per_step: titled("Bits a step", logarithmic),
    membership_auc: titled("AUC"),
    informed_auc: titled("AUC"),
    localisation_gain: gain,
    recovery_gain: structuredClone(gain),
  };
  const zeros = scores.rmse_of_zeros;
  const line = { color: "#7c8a92", width: 1, dash: "dot" };
  const shapes = [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: zeros, y1: zeros, line }];
  for (const [name, axis] of Object.entries(axes).filter(([name]) => byId(name))) {
    const traces = curves(scores.points, (point) => point[name], (point) => point.rmse);
    await plot(name, traces, axis, titled("RMSE of a count", { rangemode: "tozero" }), { shapes, showlegend: true });
  }
  if (scores.small_group) {
    const [bits, error] = ["Bits a step", "Error"].map((text) => titled(text, { rangemode: "tozero" }));
    const draw = (id, x, y, axis) => plot(id, curves(scores.small_group.points, x, y), structuredClone(axis), { ...error }, { showlegend: true });
    await draw("group-aggregate", (point) => point.aggregate_bits_per_step, (point) => point.distortion, bits);
    await draw("group-user", (point) => point.worst_user_bits_per_step, (point) => point.distortion, bits);
    const include = [scores.small_group.prior_alone, scores.small_group.true_counts].map((errors) => 1 - errors.distance);
    const chance = titled("Chance given to the right place", { ...percent, autorangeoptions: { include } });
    await draw("group-attack", (point) => 1 - point.attack.distance, (point) => point.distortion_on_traces, chance);
  }
  document.body.dataset.ready = "true";
}

start();
