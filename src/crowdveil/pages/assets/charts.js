/** A series with its interval. Zone names never go to plotly, which would read them as markup. */
function drawSeries(element, times, [count, low, high]) {
  const single = times.length === 1;
  const edge = { x: times, mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  const estimate = {
    x: times,
    y: count,
    mode: single ? "markers" : "lines",
    line: { color: "#14617a", width: 2 },
    error_y: { visible: single, array: [high[0] - count[0]], arrayminus: [count[0] - low[0]] },
    text: count.map((_, frame) => describeCount(count[frame], low[frame], high[frame])),
    hovertemplate: "%{text}<extra></extra>",
  };
  const band = [{ ...edge, y: low }, { ...edge, y: high, fill: "tonexty", fillcolor: "#14617a2e" }];
  const layout = {
    margin: { l: 44, r: 10, t: 10, b: 38 },
    font: { family: "system-ui, sans-serif", size: 12, color: "#566771" },
    showlegend: false,
    hovermode: "x",
    dragmode: false,
    xaxis: { type: "date", gridcolor: "#eef2f3", automargin: true },
    yaxis: { rangemode: "tozero", gridcolor: "#e3e9ec", automargin: true, tickformat: ",~f" },
  };
  Plotly.react(element, [...band, estimate], layout, { displayModeBar: false, responsive: true });
}

function markTime(element, time) {
  const line = { color: "#e2562b", width: 1.5 };
  Plotly.relayout(element, {
    shapes: [{ type: "line", x0: time, x1: time, yref: "paper", y0: 0, y1: 1, line }],
  });
}

function formatCount(value) {
  return value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });
}

function formatInterval(low, high) {
  return `${formatCount(low)} to ${formatCount(high)}`;
}

function describeCount(count, low, high) {
  return `About ${formatCount(count)}, likely ${formatInterval(low, high)}`;
}
