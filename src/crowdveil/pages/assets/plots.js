/** A plain chart with a legend, in the pages' colours. */
function plot(id, traces, xaxis, yaxis, more = {}) {
  const axis = { gridcolor: "#e3e9ec", zerolinecolor: "#c5cfd4", automargin: true };
  const layout = {
    margin: { l: 10, r: 10, t: 10, b: 10 },
    font: { family: "system-ui, sans-serif", size: 12, color: "#566771" },
    legend: { orientation: "h", y: 1, yanchor: "bottom" },
    dragmode: false,
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    ...more,
  };
  return Plotly.newPlot(byId(id), traces, layout, { displayModeBar: false, responsive: true });
}
