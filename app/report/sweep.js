// The charts of a sweep, and their link to its table.
"use strict";
const SOLVED = DATA.points.filter((point) => point.workloads.length).sort((a, b) => a.number - b.number);
const SERIES = ["blue", "amber", "teal", "violet", "red", "pink", "green", "muted"].map((name) => COLOURS[name]);
const valueText = (value) => plain([value].flat().join("+"));

/** The points that nothing beats in both cycles and `cost`, by cycles. */
function staircase(cost) {
  let lowest = Infinity;
  const sorted = SOLVED.toSorted((a, b) => a.cycles - b.cycles || cost(a) - cost(b));
  return sorted.filter((point) => cost(point) < lowest && (lowest = cost(point)) >= 0);
}

/** Logarithmic if the points span a wide range. */
function scale(value) {
  const values = SOLVED.map(value).sort((a, b) => a - b);
  return values[0] > 0 && values.at(-1) > 6 * values[0] ? { type: "log", dtick: "D2" } : { type: "linear" };
}

function drawFront(id, title, cost) {
  const key = Object.keys(DATA.vary)[byId("colour").selectedIndex];
  const place = (points) => ({ x: points.map((point) => point.cycles), y: points.map(cost) });
  const groups = [...new Set(SOLVED.map((point) => valueText(point.values[key])))].map((value, at) => {
    const points = SOLVED.filter((point) => valueText(point.values[key]) === value);
    return {
      ...place(points), mode: "markers", name: `${plain(key)} = ${value}`, customdata: points.map((point) => point.number),
      text: points.map((point) => Object.entries(point.values).map(([name, each]) => `${plain(name)} = ${valueText(each)}`).join("<br>")),
      hovertemplate: `%{text}<br>%{x:,} cycles<br>${title}: %{y:.4~r}<extra></extra>`,
      marker: {
        color: SERIES[at % SERIES.length], line: { color: "white", width: 1 },
        size: points.map((point) => (point.pareto ? 11 : 7)), opacity: points.map((point) => (point.pareto ? 1 : 0.35)),
      },
    };
  });
  const line = {
    ...place(staircase(cost)), mode: "lines", showlegend: false, hoverinfo: "skip",
    line: { shape: "hv", color: COLOURS.muted, width: 1 },
  };
  return plot(id, [line, ...groups], {
    showlegend: key !== undefined,
    xaxis: axis("cycles", { ...scale((point) => point.cycles), tickformat: "~s" }),
    yaxis: axis(title, { ...scale(cost), tickformat: "~r" }),
  });
}

function drawFronts() {
  if (!SOLVED.length) return Promise.resolve([]);
  const [size, unit] = energyUnit(SOLVED[0].energy_pj), hasArea = SOLVED.every((point) => point.area_mm2);
  return Promise.all([
    drawFront("energy-chart", `energy, ${unit}`, (point) => point.energy_pj / size),
    drawFront("area-chart", hasArea ? "estimated area, mm²" : "PEs", (point) => (hasArea ? point.area_mm2 : point.pes)),
  ]);
}

function markRow({ points: [{ customdata }] }) {
  for (const row of byId("points").tBodies[0].rows) {
    if (row.classList.toggle("chosen", row.dataset.point === String(customdata))) row.scrollIntoView({ block: "nearest" });
  }
}

byId("front-only").onchange = ({ target }) => {
  for (const row of byId("points").tBodies[0].rows) row.hidden = target.checked && !row.classList.contains("front");
};
if (SOLVED.length) byId("colour").onchange = drawFronts;
drawFronts().then((charts) => {
  for (const chart of charts) chart.on("plotly_click", markRow);
  document.body.dataset.shown = "sweep";
});
