// The box of m × n × k MACs, the tile that a mapping moves through it, and that tile's three shadows.
"use strict";
const SIDES = ["m", "n", "k"];
// Each tensor is the box's shadow along the side that does not index it.
const SHADOW_ALONG = { a: "n", b: "m", c: "k" };
const MOST_BOX_STEPS = 100000;
const MOST_GRID_LINES = 48;

const project = ({ m, n, k }) => [(n - m) * Math.cos(Math.PI / 6), (m + n) / 2 - k];

function svg(tag, attributes, text = "") {
  const made = document.createElementNS(byId("box").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}
const polygon = (corners, style) =>
  svg("polygon", { points: corners.map(project).join(" "), "stroke-linejoin": "round", ...style });
const bySide = (value) => Object.fromEntries(SIDES.map((side) => [side, value(side)]));

/** The corners of a region's face, across `side` and at `place` along it. A region has each side's [from, to]. */
function face(region, side, place) {
  const [u, v] = SIDES.filter((other) => other !== side);
  return [[0, 0], [1, 0], [1, 1], [0, 1]].map(([i, j]) => ({ [side]: place, [u]: region[u][i], [v]: region[v][j] }));
}

class BoxView {
  constructor() {
    this.transport = new Transport("box-transport", 2, (step) => this.draw(step));
    byId("box-level").onchange = () => this.chooseLevel();
  }

  show(layer) {
    this.box = layer.box;
    // On model-only hardware a convolution's loops are over its seven axes.
    this.ownAxes = DATA.modelled && "p" in layer.shape;
    this.depthwise = layer.flow === "dw";
    const { sides, sizes, loops } = this.box;
    // Lengths go with the cube root, so that a thin box still has faces to see.
    const longest = Math.max(...SIDES.map((side) => sides[side]));
    this.lengths = bySide((side) => 200 * Math.max(Math.cbrt(sides[side] / longest), 0.2));
    const others = (side) => SIDES.filter((other) => other !== side).map((other) => this.lengths[other]);
    this.walls = bySide((side) => -Math.min(...others(side)) - 24);
    this.levels = [...new Set(loops.map((loop) => loop.level))].filter((level) => level !== "spatial");
    const options = this.levels.map((level) => element("option", {}, `step the loops down to ${level}`));
    byId("box-level").replaceChildren(...options);
    byId("box-level").hidden = options.length < 2;
    // Begin at the outermost level whose loops walk more than one side.
    const walked = (level) => new Set(this.loopsDownTo(level).map((loop) => loop.side));
    const first = this.levels.findIndex((level) => walked(level).size > 1);
    byId("box-level").selectedIndex = Math.max(first, 0);
    byId("listing").textContent = layer.listing;
    byId("box-note").textContent = [
      "Each point of the box is a MAC, and each tensor is its shadow along one side. The sides are not to scale.",
      "p" in layer.shape ? "m is the output pixels, n the filters and k the taps times the channels; short tiles are drawn whole." : "",
      this.depthwise ? "In a depthwise layer each filter has its own input, so a is new at every step." : "",
      sizes.g > 1 ? `Each of the ${count(sizes.g)} groups is a box of its own.` : "",
    ].join(" ");
    this.chooseLevel();
  }

  loopsDownTo(level) {
    const loops = this.box.loops;
    return loops.slice(0, loops.findLastIndex((loop) => loop.level === level) + 1).filter((loop) => loop.level !== "spatial");
  }

  chooseLevel() {
    this.loops = this.loopsDownTo(this.levels[byId("box-level").selectedIndex]);
    this.inOnePe = this.box.loops.slice(0, this.box.loops.indexOf(this.loops.at(-1)) + 1).length > this.loops.length;
    this.steps = this.loops.reduce((steps, loop) => steps * loop.trips, 1);
    this.transport.load(Math.min(this.steps, MOST_BOX_STEPS), 1);
  }

  /** Each loop's index at a step. */
  indices(step) {
    return this.loops.toReversed().map((loop) => {
      const index = step % loop.trips;
      step = Math.floor(step / loop.trips);
      return index;
    }).reverse();
  }

  /** The tile that the first `depth` loops select, in elements. */
  tile(indices, depth = indices.length) {
    return bySide((side) => {
      let from = 0, size = this.box.sides[side];
      this.loops.slice(0, depth).forEach((loop, at) => {
        if (loop.side === side) [from, size] = [from + indices[at] * loop.step, loop.step];
      });
      return [from, from + size].map((end) => Math.min(end, this.box.sides[side]));
    });
  }

  /** A tile in the picture's units, and never too thin to see. */
  drawn(tile) {
    return bySide((side) => {
      const [from, to] = tile[side].map((end) => (end / this.box.sides[side]) * this.lengths[side]);
      return to - from >= 2.5 ? [from, to] : [Math.max(to - 2.5, 0), Math.max(to, 2.5)];
    });
  }

  /** How many steps a tensor's shadow stays in place: the trips of the innermost loops that do not index it. */
  stay(tensor) {
    if (this.depthwise && tensor === "a") return 1;
    const inner = this.loops.slice(this.loops.findLastIndex((loop) => loop.side !== SHADOW_ALONG[tensor]) + 1);
    return inner.reduce((steps, loop) => steps * loop.trips, 1);
  }

  draw(step) {
    const indices = this.indices(step), tile = this.tile(indices);
    const stays = (tensor) => step % this.stay(tensor) > 0;
    const moved = step ? indices.findLastIndex((index) => index > 0) : -1;
    this.drawPicture(indices, step ? this.indices(step - 1) : indices, stays);

    const size = (sides) => sides.map((side) => count(tile[side][1] - tile[side][0])).join(" × ");
    const staying = Object.keys(TENSORS).find(stays);
    byId("box-move").replaceChildren(
      element("b", {}, step ? `A step along ${this.loops[moved].side}: ${staying ? `${staying} stays` : "no shadow stays"}.` : "The first tile."),
      ` ${this.inOnePe ? "One PE's" : "The"} tile is ${size(SIDES)}.`);
    byId("box-shadows").replaceChildren(...Object.entries(TENSORS).map(([tensor, { name, colour }]) => tableRow([
      [swatch(colour), name],
      size(SIDES.filter((side) => side !== SHADOW_ALONG[tensor])),
      stays(tensor) ? element("b", {}, "stays") : "is new",
      `${count(Math.floor(step / this.stay(tensor)) + 1)} so far`,
    ])));
    byId("box-loops").hidden = !this.loops.length;
    byId("box-loops").replaceChildren(...this.loops.flatMap((loop, at) => {
      const text = `${loop.axis} = ${count(indices[at])} of ${count(loop.trips)}${this.ownAxes ? `, along ${loop.side}` : ""}`;
      return [`${loop.level.padEnd(6)}${"  ".repeat(at)}`, at === moved ? element("mark", {}, text) : text, "\n"];
    }));
    return `step ${count(step + 1)} of ${this.steps > MOST_BOX_STEPS ? `the first ${count(MOST_BOX_STEPS)}` : count(this.steps)}`;
  }

  drawPicture(indices, before, stays) {
    const whole = bySide((side) => [0, this.lengths[side]]), tile = this.drawn(this.tile(indices));
    const previous = this.drawn(this.tile(before)), first = this.drawn(this.tile(this.indices(0)));
    const parts = [], corners = [];
    const label = (point, [dx, dy], anchor, text, style) => {
      const [x, y] = project(point);
      parts.push(svg("text", { x: x + dx, y: y + dy, "text-anchor": anchor, "font-size": 15, ...style }, text));
    };
    for (const [tensor, along] of Object.entries(SHADOW_ALONG)) {
      const colour = TENSORS[tensor].colour, wall = this.walls[along];
      corners.push(...face(whole, along, wall).map(project));
      parts.push(polygon(face(whole, along, wall), { fill: colour, "fill-opacity": 0.08, stroke: colour }));
      for (const side of SIDES.filter((other) => other !== along)) {
        const pitch = first[side][1], lines = Math.ceil(this.lengths[side] / pitch - 1e-6);
        for (const line of lines > MOST_GRID_LINES ? [] : range(lines).slice(1)) {
          const cut = face({ ...whole, [side]: [line * pitch, line * pitch] }, along, wall);
          parts.push(polygon(cut, { fill: "none", stroke: colour, "stroke-opacity": 0.25, "stroke-width": 0.6 }));
        }
      }
      const [shadow, source] = [wall, tile[along][0]].map((place) => face(tile, along, place));
      const guide = { fill: "none", stroke: colour, "stroke-opacity": 0.45, "stroke-width": 0.7 };
      parts.push(...shadow.map((corner, at) => polygon([corner, source[at]], guide)));
      parts.push(polygon(face(previous, along, wall), { fill: "none", stroke: colour, "stroke-dasharray": "3 2" }));
      parts.push(polygon(shadow, {
        id: `shadow-${tensor}`, fill: colour, "fill-opacity": stays(tensor) ? 1 : 0.45,
        stroke: stays(tensor) ? COLOURS.ink : colour, "stroke-width": stays(tensor) ? 1.6 : 1,
      }));
      const { m, n, k } = this.lengths, style = { fill: colour, "font-weight": 700 };
      const [point, offset, anchor] = {
        a: [{ m: m / 2, n: wall, k }, [-8, -8], "end"],
        b: [{ m: wall, n: n / 2, k }, [8, -8], "start"],
        c: [{ m: 0, n, k: wall }, [10, 5], "start"],
      }[tensor];
      label(point, offset, anchor, stays(tensor) ? `${tensor} stays` : tensor, style);
    }
    const block = (region, style) => SIDES.map((side) => polygon(face(region, side, region[side][1]), style(side)));
    parts.push(...SIDES.map((side) => polygon(face(whole, side, 0), { fill: COLOURS.muted, "fill-opacity": 0.05, stroke: COLOURS.line })));
    const outerLoops = this.loops.findIndex((loop) => loop.level === this.loops.at(-1).level);
    if (outerLoops > 0) {
      const style = { fill: COLOURS.muted, "fill-opacity": 0.12, stroke: COLOURS.muted, "stroke-width": 0.6 };
      parts.push(...block(this.drawn(this.tile(indices, outerLoops)), () => style));
    }
    parts.push(...block(tile, (side) => ({ fill: { m: "#46536a", n: "#2c3749", k: "#6d7b94" }[side] })));
    parts.push(...block(whole, () => ({ fill: "none", stroke: COLOURS.muted })));
    const { m, n, k } = this.lengths, named = (side) => `${side} = ${count(this.box.sizes[side])}`;
    label({ m: m / 2, n, k: this.walls.k }, [8, 16], "start", named("m"), { fill: COLOURS.ink });
    label({ m, n: n / 2, k: this.walls.k }, [-8, 16], "end", named("n"), { fill: COLOURS.ink });
    label({ m: this.walls.m, n, k: k / 2 }, [8, 5], "start", named("k"), { fill: COLOURS.ink });

    corners.push(...face(whole, "k", 0).map(project));
    const [[left, right], [top, bottom]] = [0, 1].map((at) => [Math.min, Math.max].map((end) => end(...corners.map((xy) => xy[at]))));
    byId("box").setAttribute("viewBox", [left - 60, top - 24, right - left + 170, bottom - top + 48].join(" "));
    byId("box").replaceChildren(...parts);
  }
}
