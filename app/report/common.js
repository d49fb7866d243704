// What every page uses: its data, number formats, chart defaults, sorting and playback.
"use strict";
const byId = (id) => document.getElementById(id);
const DATA = JSON.parse(byId("data").textContent);
const COLOURS = {
  ink: "#1c2533", muted: "#637083", line: "#e2e6ec", idle: "#eef1f5", blue: "#2563c9", teal: "#17a08c",
  amber: "#e8930c", violet: "#8a55d1", red: "#d9584a", pink: "#d1479b", green: "#17845a",
};
const FONT = getComputedStyle(document.body).fontFamily;

const count = (number) => number.toLocaleString("en-US");
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const range = (length) => Array.from({ length }, (_, index) => index);

/** The unit that suits `picojoules`, as its size and its name. */
function energyUnit(picojoules) {
  const step = Math.min(Math.max(Math.floor(Math.log10(picojoules) / 3), 0), 4);
  return [1000 ** step, ["pJ", "nJ", "µJ", "mJ", "J"][step]];
}

/** Plotly reads tags in its labels, so users' text is escaped for it. */
const plain = (text) => String(text).replace(/[&<>%]/g, (mark) => `&#${mark.charCodeAt(0)};`);

/** Strings among `children` become text, never markup. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
const swatch = (colour) => element("i", { className: "swatch", style: `background: ${colour}` });
const tableRow = (cells, properties = {}, tag = "td") =>
  element("tr", properties, ...cells.map((cell) => element(tag, {}, ...[cell].flat())));

const axis = (title, more) => ({
  title: { text: title, standoff: 8 }, gridcolor: COLOURS.line, zeroline: false, automargin: true, ...more,
});

function plot(id, traces, layout) {
  const defaults = {
    font: { family: FONT, size: 12, color: COLOURS.ink },
    margin: { l: 10, r: 10, t: 26, b: 10 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    hoverlabel: { bgcolor: "white", bordercolor: COLOURS.muted, font: { color: COLOURS.ink } },
  };
  const config = {
    responsive: true,
    displaylogo: false,
    modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
    toImageButtonOptions: { format: "svg", filename: id },
  };
  return Plotly.react(id, traces, { ...defaults, ...layout }, config);
}

/** Rows without the column, or with nothing in it, go last either way. */
function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const falling = heading.ariaSort ? heading.ariaSort === "ascending" : false;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = falling ? "descending" : "ascending";
  const key = (row) => {
    const cell = row.cells[heading.cellIndex];
    return cell && cell.colSpan === 1 ? (cell.dataset.value ?? cell.textContent.trim()) : "";
  };
  const compare = (a, b) => (Number.isNaN(a - b) ? a.localeCompare(b, "en", { numeric: true }) : a - b);
  const keyed = [...body.rows].map((row) => [key(row), row]);
  keyed.sort(([a], [b]) => !a - !b || (falling ? compare(b, a) : compare(a, b)));
  for (const [, row] of keyed) body.append(row);
}
for (const heading of document.querySelectorAll(".sortable th")) heading.onclick = () => sortBy(heading);

/** Play, step and scrub buttons. `draw(position)` shows a position, and returns its caption. */
class Transport {
  constructor(id, stepsPerSecond, draw) {
    const part = (selector) => byId(id).querySelector(selector);
    Object.assign(this, { draw, slider: part("input"), caption: part("output"), button: part(".play") });
    this.slider.oninput = () => this.stopAt(this.position);
    part(".back").onclick = () => this.stopAt(this.position - 1);
    part(".forward").onclick = () => this.stopAt(this.position + 1);
    this.button.onclick = () => {
      if (this.timer) return this.stopAt(this.position);
      if (this.atEnd) this.show(0);
      this.button.textContent = "Pause";
      const advance = () => (this.atEnd ? this.stopAt(this.position) : this.show(this.position + 1));
      this.timer = setInterval(advance, 1000 / stepsPerSecond);
    };
  }
  get position() { return this.slider.valueAsNumber; }
  get atEnd() { return this.position >= Number(this.slider.max); }
  load(length, position) {
    this.slider.max = length - 1;
    this.stopAt(position);
  }
  show(position) {
    this.slider.value = position;
    this.caption.textContent = this.draw(this.position);
  }
  stopAt(position) {
    this.pause();
    this.show(position);
  }
  pause() {
    this.timer = clearInterval(this.timer);
    this.button.textContent = "Play";
  }
}
