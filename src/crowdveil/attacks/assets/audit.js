import { Chart } from "../../pages/assets/chart.js";
import { short } from "../../pages/assets/numbers.js";
import { byId, facts, largest, ready } from "../../pages/assets/page.js";

if (facts.series) {
  const { times, totals, cells } = facts.series;
  const x = times.map((time) => Date.parse(`${time}Z`));
  const [truth, symbol] = [{ colour: "var(--soft)", dash: "4 3" }, x.length === 1 ? 0 : undefined];
  const released = { colour: "var(--series-0)" };
  new Chart(byId("totals")).show(
    [{ name: "True", x, y: totals[0], symbol, ...truth }, { name: "Released", x, y: totals[1], symbol, ...released }],
    { kind: "time" },
    { include: [0] },
  );
  const diagonal = [0, largest(cells[0])];
  const describe = (at) => `${short(cells[1][at])} released, and truly ${short(cells[0][at])}`;
  new Chart(byId("cells")).show(
    [{ name: "No error", x: diagonal, y: diagonal, ...truth }, { name: "A cell", x: cells[0], y: cells[1], line: false, symbol: 0, describe, ...released }],
    { title: "True" },
    { title: "Released" },
  );
}
ready();
