// Steps through a window of recorded signals. `Fabric`, from systolic.js or mavec.js, decodes and draws a cycle.
"use strict";
const FORMAT = DATA.format;
const MONO = getComputedStyle(document.body).getPropertyValue("--mono");

/** The fields of `bits`, a BigInt, whose `widths` run from bit 0. */
function unpack(bits, widths) {
  const fields = {};
  for (const [name, width] of Object.entries(widths)) {
    fields[name] = Number(BigInt.asUintN(width, bits));
    bits >>= BigInt(width);
  }
  return fields;
}

function numberOf(word, isFloat, bits = 32) {
  return isFloat ? new Float32Array(Uint32Array.of(word).buffer)[0] : (word << (32 - bits)) >> (32 - bits);
}

/** A number in about `room` characters. */
function brief(number, room = 9) {
  if (!Number.isFinite(number) || (Number.isInteger(number) && String(number).length <= room)) return String(number);
  const whole = Math.trunc(Math.abs(number)).toString().length;
  if (whole >= room || Math.abs(number) < 1e-3) return number.toExponential(Math.max(room - 6, 0)).replace("+", "");
  return number.toFixed(Math.min(Math.max(room - whole - 2, 0), 4));
}

class SignalWindow {
  static async unpacked(signals) {
    const bytes = Uint8Array.from(atob(signals.gzip), (char) => char.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    return new SignalWindow(signals, new Uint32Array(await new Response(stream).arrayBuffer()));
  }
  constructor({ start, shape: [frames, rows, cols, width], shifts }, words) {
    Object.assign(this, { start, frames, rows: rows - 1, cols, width, shifts, words, flags: [] });
    this.places = range(this.rows).flatMap((row) => range(cols).map((col) => [row, col]));
  }
  named(frame, row, col, names) {
    const first = ((frame * (this.rows + 1) + row) * this.cols + col) * this.width;
    const words = {};
    for (let at = 0; at < names.length; at++) words[names[at]] = this.words[first + at];
    return words;
  }
  /** The words of a PE or a site by name, with its flags. */
  at(frame, row, col) {
    const words = this.named(frame, row, col, FORMAT.words);
    return Object.assign(words, (this.flags[words.flags] ??= unpack(BigInt(words.flags), FORMAT.flags)));
  }
  column(frame, col) { return this.named(frame, this.rows, col, FORMAT.column_words); }
}

/** A canvas of square cells, with margins for what enters and leaves the array. */
class Board {
  constructor(window, margins) {
    this.margins = margins;
    const room = 750 - margins.left - margins.right;
    this.cell = Math.floor(Math.min(92, room / window.cols, 700 / window.rows));
    this.width = margins.left + this.cell * window.cols + margins.right;
    this.height = margins.top + this.cell * window.rows + 2;
    this.font = Math.min(13, this.cell / 4.7);
    const canvas = Object.assign(byId("fabric"), { width: 2 * this.width, height: 2 * this.height });
    canvas.style.width = `${this.width}px`;
    this.pen = canvas.getContext("2d");
    this.pen.scale(2, 2);
  }
  corner(row, col) { return [this.margins.left + col * this.cell, this.margins.top + row * this.cell]; }
  placeOf({ offsetX, offsetY, target }) {
    const scale = this.width / target.clientWidth;
    return [offsetY * scale - this.margins.top, offsetX * scale - this.margins.left].map((at) => Math.floor(at / this.cell));
  }
  square(row, col, inset, { fill, stroke }) {
    const [x, y] = this.corner(row, col), pen = this.pen;
    pen.beginPath();
    pen.roundRect(x + inset, y + inset, this.cell - 2 * inset, this.cell - 2 * inset, 4);
    if (fill) Object.assign(pen, { fillStyle: fill }).fill();
    if (stroke) Object.assign(pen, { strokeStyle: stroke, lineWidth: 2.5 }).stroke();
  }
  /** Rows and columns may be fractions. */
  text(row, col, text, fillStyle, textAlign = "center") {
    const style = { fillStyle, textAlign, textBaseline: "middle", font: `${this.font}px ${MONO}` };
    Object.assign(this.pen, style).fillText(text, ...this.corner(row, col), textAlign === "center" ? this.cell - 10 : 90);
  }
  /** A triangle that points [right, down]. */
  arrow(row, col, [right, down], colour, filled) {
    const [x, y] = this.corner(row, col), size = Math.min(this.cell / 7.5, 9), pen = this.pen;
    pen.beginPath();
    pen.moveTo(x + right * size, y + down * size);
    for (const side of [1, -1]) pen.lineTo(x + (side * down - right * 0.7) * size, y + (side * right - down * 0.7) * size);
    pen.closePath();
    Object.assign(pen, { fillStyle: filled ? colour : "white" }).fill();
    Object.assign(pen, { strokeStyle: filled ? "white" : colour, lineWidth: 1.2 }).stroke();
  }
}

/** The frames around `frame`, for a table of one PE's history. */
function framesNear(frame, window, length) {
  const first = Math.max(Math.min(frame - Math.floor(length / 2), window.frames - length), 0);
  return range(Math.min(length, window.frames)).map((at) => first + at);
}

class Player {
  constructor() {
    this.transport = new Transport("player-transport", 6, (frame) => this.draw(frame));
    byId("fabric").onclick = (event) => {
      const [row, col] = this.fabric.board.placeOf(event);
      if (row >= 0 && row < this.window.rows && col >= 0 && col < this.window.cols) this.chosen = [row, col];
      this.transport.show(this.transport.position);
    };
    byId("player-strip").onclick = ({ offsetX, target }) =>
      this.transport.stopAt(Math.floor((offsetX / target.clientWidth) * this.window.frames));
  }

  async show(layer) {
    this.layer = layer;
    this.transport.pause();
    byId("player").hidden = !layer.signals;
    byId("player-absent").hidden = !!layer.signals;
    if (!layer.signals) return;
    const window = await SignalWindow.unpacked(layer.signals);
    if (this.layer !== layer) return;
    Object.assign(this, { window, fabric: new Fabric(window, layer.flow), chosen: [0, 0] });
    this.macs = range(window.frames).map((frame) => sum(window.places.map((place) => this.fabric.multiplies(frame, ...place))));
    const part = window.rows < FORMAT.rows || window.cols < FORMAT.cols
      ? `the top left ${window.rows} × ${window.cols} of the ${FORMAT.rows} × ${FORMAT.cols} array` : "the whole array";
    byId("player-note").textContent =
      `The window is cycles ${count(window.start)} to ${count(window.start + window.frames - 1)} of ` +
      `${count(layer.timeline.cycles)}, from when the array first gets something, over ${part}. ` +
      `The strip has the MACs of each cycle. ${this.fabric.note} Click a square to follow it.`;
    // Begin while the array is filling, where there is most to see.
    const peak = Math.max(...this.macs);
    this.transport.load(window.frames, this.macs.findIndex((macs) => macs >= 0.6 * peak));
  }

  draw(frame) {
    const board = this.fabric.board;
    board.pen.clearRect(0, 0, board.width, board.height);
    board.square(...this.chosen, 0, { stroke: COLOURS.ink });
    this.fabric.draw(frame);
    byId("player-panel").replaceChildren(...this.fabric.panel(frame, ...this.chosen));

    const pitch = Math.ceil(2400 / this.window.frames), height = 72, peak = Math.max(...this.macs, 1);
    const pen = Object.assign(byId("player-strip"), { width: pitch * this.window.frames, height }).getContext("2d");
    this.macs.forEach((macs, at) => {
      Object.assign(pen, { fillStyle: at === frame ? COLOURS.amber : COLOURS.idle }).fillRect(at * pitch, 0, pitch - 1, height);
      Object.assign(pen, { fillStyle: at === frame ? COLOURS.ink : "#86a9e4" }).fillRect(at * pitch, height, pitch - 1, (-height * macs) / peak);
    });
    return `cycle ${count(this.window.start + frame)}`;
  }
}
