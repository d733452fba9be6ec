const STRETCH = 200; // fixes drawn as lines at a time: a whole week would be a tangle

async function start() {
  const { times, tracks, displacement } = await unpack("drawn").json();
  await loadPlotly();
  const font = { family: "system-ui, sans-serif", size: 12, color: "#566771" };
  const [frame, settings] = [{ font, margin: { l: 54, r: 10, t: 10, b: 40 } }, { displayModeBar: false, responsive: true }];
  const [lats, lons] = tracks[0];
  const whole = { x: lons, y: lats, mode: "markers", marker: { color: "#d5dcdf", size: 3 }, hoverinfo: "skip", showlegend: false };
  const slider = byId("first");

  function show() {
    const [first, end] = [slider.valueAsNumber, Math.min(slider.valueAsNumber + STRETCH, times.length)];
    const lines = [["True", "#14617a"], ["Released", "#e2562b"]].map(([name, color], track) => ({
      name,
      y: tracks[track][0].slice(first, end),
      x: tracks[track][1].slice(first, end),
      text: times.slice(first, end),
      mode: "lines+markers",
      line: { color, width: 1.5 },
      marker: { size: track ? 7 : 4 },
      hovertemplate: `${name}, %{text}<extra></extra>`,
    }));
    byId("stretch").textContent = `${times[first]} to ${times[end - 1]}`;
    Plotly.react(byId("tracks"), [whole, ...lines], {
      ...frame,
      uirevision: "kept",
      legend: { x: 0, y: 1 },
      xaxis: { title: { text: "Longitude" }, zeroline: false },
      yaxis: { title: { text: "Latitude" }, zeroline: false, scaleanchor: "x", scaleratio: 1 / Math.cos((lats[0] * Math.PI) / 180) },
    }, settings);
  }

  slider.max = Math.max(times.length - STRETCH, 0);
  slider.hidden = times.length <= STRETCH;
  slider.oninput = show;
  show();
  const bars = { type: "histogram", x: displacement, nbinsx: 50, marker: { color: "#14617a" } };
  Plotly.newPlot(byId("displacement"), [bars], { ...frame, dragmode: false }, settings);
  document.body.dataset.ready = "true";
}

start();
