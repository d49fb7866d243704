// One cycle of the systolic array, from the ports of its PEs and columns.
"use strict";
const FOLD_COLOURS = [COLOURS.blue, "#128a78"];
// What enters from the left, what enters from the top, and what stays in a PE.
const ROLES = {
  os: ["inputs", "weights", "sums"],
  ws: ["inputs", "weights", "weights"],
  is: ["weights", "inputs", "inputs"],
};

class Fabric {
  constructor(window, flow) {
    this.window = window;
    this.board = new Board(window, { left: 46, top: 22, right: 4 });
    const [left, top, stays] = ROLES[flow] ?? ROLES.ws;
    const entering = flow === "dw" ? "each column takes its own channel's inputs" : `${left} enter from the left`;
    this.note = `With ${flow}, ${entering}, ${top} enter from the top, and ${stays} stay. ` +
      "A square has the multiplier's operands, and under them the adder's output, which follows some cycles later.";
    // A fold begins at a PE when `first` reaches it.
    const begun = window.places.map(() => 0);
    this.folds = range(window.frames).map((frame) =>
      window.places.map((place, at) => (begun[at] += (window.column(frame, place[1]).first >> place[0]) & 1)));
  }

  pe(frame, row, col) {
    const ports = this.window.at(frame, row, col), { first, last } = this.window.column(frame, col);
    const [a, b, total] = [ports.a, ports.b, ports.sum].map((word) => numberOf(word, ports.is_float));
    return { valid: ports.valid, a, b, total, first: (first >> row) & 1, last: (last >> row) & 1 };
  }

  multiplies(frame, row, col) { return this.window.at(frame, row, col).valid; }

  draw(frame) {
    const board = this.board, room = board.cell > 70 ? 5 : 4;
    this.window.places.forEach(([row, col], at) => {
      const pe = this.pe(frame, row, col), fold = this.folds[frame][at];
      // A wave is a diagonal, and keeps its shade as it crosses the array.
      board.pen.globalAlpha = pe.valid && (frame - row - col) % 2 ? 0.78 : 1;
      board.square(row, col, 2, { fill: pe.valid ? FOLD_COLOURS[(fold + 1) % 2] : COLOURS.idle });
      board.pen.globalAlpha = 1;
      if (pe.valid && (pe.first || pe.last)) board.square(row, col, 3, { stroke: pe.first ? "#ffb53d" : COLOURS.pink });
      if (pe.valid) {
        board.text(row + 0.36, col + 0.5, `${brief(pe.a, room)}×${brief(pe.b, room)}`, "white");
        if (!col) board.text(row + 0.5, -0.08, brief(pe.a, 5), COLOURS.muted, "right");
        if (!row) board.text(-10 / board.cell, col + 0.5, brief(pe.b, 5), COLOURS.muted);
      }
      if (pe.total) board.text(row + 0.68, col + 0.5, brief(pe.total, 7), pe.valid ? "#dce9fb" : COLOURS.muted);
    });
  }

  panel(frame, row, col) {
    const working = this.window.places.map((place, at) => ({ ...this.pe(frame, ...place), fold: this.folds[frame][at] })).filter((pe) => pe.valid);
    const folds = [...new Set(working.map((pe) => pe.fold))].sort((a, b) => a - b);
    const tally = (colour, name, pes) => tableRow([[swatch(colour), name], `${pes.length} PEs`]);
    const history = framesNear(frame, this.window, 13).map((at) => {
      const pe = this.pe(at, row, col), shown = (number) => (pe.valid ? brief(number) : "");
      const flags = ["first", "last"].filter((flag) => pe.valid && pe[flag]).join(" ");
      return tableRow([count(this.window.start + at), shown(pe.a), shown(pe.b), brief(pe.total), flags], { className: at === frame ? "chosen" : "" });
    });
    return [
      element("h3", {}, `PE at row ${row}, column ${col}`),
      element("table", { id: "history" }, tableRow(["cycle", "left", "top", "adder", "flags"], {}, "th"), ...history),
      element("h3", {}, `${working.length} of ${this.window.places.length} PEs multiply`),
      element("table", {},
        tally("#ffb53d", "first wave of a fold", working.filter((pe) => pe.first)),
        tally(COLOURS.pink, "last wave, before a sum leaves", working.filter((pe) => pe.last)),
        ...folds.map((fold) => tally(FOLD_COLOURS[(fold + 1) % 2], `fold ${fold}`, working.filter((pe) => pe.fold === fold)))),
    ];
  }
}
