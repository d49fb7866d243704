// The roofline, the energy and the timeline.
"use strict";
const TENSORS = {
  a: { name: "a, inputs", colour: COLOURS.blue },
  b: { name: "b, weights", colour: COLOURS.amber },
  c: { name: "c, sums", colour: COLOURS.teal },
};
const costOf = (layer) => layer.measured ?? layer.predicted;

function drawRoofline(chosen) {
  const layers = DATA.layers.filter((layer) => layer.macs), slope = DATA.bytes_per_cycle;
  if (!layers.length) return plot("roofline", [], {});
  const x = layers.map((layer) => layer.macs / layer.dram_bytes);
  const y = layers.map((layer) => layer.macs / costOf(layer).cycles);
  const least = (numbers) => numbers.reduce((a, b) => Math.min(a, b));
  const most = (numbers) => numbers.reduce((a, b) => Math.max(a, b));
  const ridge = slope ? [DATA.pes / slope] : [];
  const roofX = [least([...x, ...ridge]) / 3, ...ridge, most([...x, ...ridge]) * 3];
  const roofY = roofX.map((intensity) => Math.min(DATA.pes, slope ? slope * intensity : Infinity));
  const roof = {
    x: roofX, y: roofY, mode: "lines", line: { color: COLOURS.ink, width: 2 }, hoverinfo: "skip",
    name: `${count(DATA.pes)} PEs, ${slope ? `${count(slope)} bytes a cycle` : "unlimited bandwidth"}`,
  };
  const share = (layer) => (layer.count * costOf(layer).cycles) / costOf(DATA.total).cycles;
  const points = {
    x, y, mode: "markers", name: "layers, sized by their time", customdata: layers.map((layer) => layer.index),
    text: layers.map((layer) => plain(layer.name)),
    hovertemplate: "%{text}<br>%{x:.3~r} MACs a byte<br>%{y:.4~r} MACs a cycle<extra></extra>",
    marker: {
      size: layers.map((layer) => 7 + 14 * Math.sqrt(share(layer))), line: { color: "white", width: 1 },
      color: layers.map((layer) => (layer === chosen && layers.length > 1 ? COLOURS.amber : COLOURS.blue)),
    },
  };
  const log = { type: "log", dtick: "D2", tickformat: "~r" };
  const heights = [least([...y, ...roofY]) / 1.4, DATA.pes * 1.5];
  return plot("roofline", [roof, points], {
    xaxis: axis("MACs for each byte of memory traffic", { ...log, range: [roofX[0], roofX.at(-1)].map(Math.log10) }),
    yaxis: axis("MACs a cycle", { ...log, range: heights.map(Math.log10) }),
  });
}

function drawEnergy(chosen) {
  const cost = costOf(byId("energy-scope").value === "total" ? DATA.total : chosen);
  const levels = Object.entries(cost.energy_by_level), [size, unit] = energyUnit(cost.energy_pj);
  const totals = levels.map(([, tensors]) => sum(Object.values(tensors)));
  totals.push(Math.max(cost.energy_pj - sum(totals), 0));
  const bars = (name, color, y, picojoules) => ({
    type: "bar", orientation: "h", name, y, x: picojoules.map((each) => each / size), marker: { color },
    hovertemplate: `${name}: %{x:.4~r} ${unit}<extra></extra>`,
  });
  const traces = Object.entries(TENSORS).map(([tensor, { name, colour }]) =>
    bars(name, colour, range(levels.length), levels.map(([, tensors]) => tensors[tensor] ?? 0)));
  traces.push(bars("arithmetic", COLOURS.muted, [levels.length], [totals.at(-1)]));
  const names = [...levels.map(([name]) => plain(name)), "MACs"];
  return plot("energy", traces, {
    barmode: "stack", bargap: 0.35,
    xaxis: axis(`${unit}, from ${DATA.total.measured ? "measured" : "predicted"} counts`, {
      range: [0, (1.15 * Math.max(...totals)) / size || 1],
    }),
    yaxis: axis("", { autorange: "reversed", tickvals: range(names.length), ticktext: names, showgrid: false, ticklabelstandoff: 6 }),
    annotations: totals.map((total, y) => ({
      x: total / size, y, text: percent(total / cost.energy_pj || 0), showarrow: false, xanchor: "left", xshift: 3,
    })),
  });
}

function timelineNote(layer) {
  const timeline = layer.timeline, cycles = costOf(layer).cycles;
  if (DATA.modelled) return "Model-only hardware has no timeline: its traffic and its MACs overlap perfectly.";
  if (!timeline) return `To keep the page small, it has timelines for the ${DATA.most_timelines} longest layers only.`;
  const spans = timeline.bin_cycles > 1 ? `the share of each ${count(timeline.bin_cycles)} cycles` : "the cycles";
  return [
    `Height is ${spans} in which the bus reads, the feeder works, or the bus writes.`,
    timeline.shares.macs ? "The dark part of compute is the share of PEs that multiply." : "",
    timeline.cycles < cycles ? `These are the first ${count(timeline.cycles)} of ${count(cycles)} cycles.` : "",
    layer.signals ? "The dotted frame is the window of the signals below." : "",
    "Drag to zoom.",
  ].join(" ");
}

function drawTimeline(layer) {
  const timeline = layer.timeline;
  byId("timeline").hidden = !timeline;
  byId("timeline-source").textContent = timeline?.source ?? "";
  byId("timeline-note").textContent = timelineNote(layer);
  if (!timeline) return;
  const { shares, cycles, bin_cycles } = timeline;
  const x = [...shares.load.map((_, bin) => bin * bin_cycles), cycles];
  const lanes = [
    ["load", "y3", COLOURS.amber], ["compute", "y2", shares.macs ? "#a9c3ee" : COLOURS.blue],
    ["macs", "y2", COLOURS.blue], ["store", "y", COLOURS.teal],
  ];
  const traces = lanes.filter(([name]) => shares[name]).map(([name, yaxis, fillcolor]) => ({
    x, y: [...shares[name], shares[name].at(-1)], yaxis, fillcolor, fill: "tozeroy", mode: "lines",
    line: { shape: "hv", width: 0 }, hovertemplate: `${name} %{y:.1%} from cycle %{x:,}<extra></extra>`,
  }));
  const lane = (title, bottom) =>
    axis(title, { domain: [bottom, bottom + 0.29], range: [0, 1.02], tickvals: [0, 1], showticklabels: false, fixedrange: true });
  const frame = ({ start, shape }) => ({
    type: "rect", yref: "paper", x0: start, x1: start + shape[0], y0: 0, y1: 1,
    line: { color: COLOURS.ink, width: 1, dash: "dot" },
  });
  return plot("timeline", traces, {
    showlegend: false, hovermode: "x", shapes: layer.signals ? [frame(layer.signals)] : [],
    margin: { l: 36, r: 10, t: 8, b: 10 },
    xaxis: axis("cycles", { range: [0, cycles], tickformat: ",", anchor: "y", showgrid: false, ticks: "outside" }),
    yaxis: lane("store", 0), yaxis2: lane("compute", 0.35), yaxis3: lane("load", 0.7),
  });
}
