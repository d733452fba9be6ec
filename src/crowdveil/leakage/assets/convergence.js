import { Chart, DASHES } from "../../pages/assets/chart.js";
import { byId, facts, ready } from "../../pages/assets/page.js";

facts.charts.forEach(({ x, y, levels, note }, number) => {
  const lines = Object.entries(levels).map(([name, level], at) => ({ name, x: [0, x.at(-1)], y: [level, level], dash: DASHES[at + 1] }));
  new Chart(byId(`chart-${number}`)).show([{ name: "Training", x, y }, ...lines], { title: "Update" }, { title: note });
});
ready();
