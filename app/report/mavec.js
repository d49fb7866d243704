// One cycle of MAVeC, from the messages on the links of its sites.
"use strict";
const SHOWN_WINDOWS = 5;

function route(destination) {
  const right = destination >> FORMAT.hop_bits, down = destination % 2 ** FORMAT.hop_bits;
  if (right === FORMAT.to_the_edge) return "edge";
  return [right && `right+${right}`, down && `down+${down}`].filter(Boolean).join(",") || "here";
}

const isProgram = (message) => ["PROGRAM", "ROUTE"].includes(message?.opcode);

class Fabric {
  constructor(window) {
    this.window = window;
    this.board = new Board(window, { left: 10, top: 26, right: 70 });
    this.note = "A square has the weight that its last PROGRAM and COMMIT left it, and is yellow until the COMMIT. " +
      "A solid arrow is a message that the site executes, and a hollow one passes through.";
    this.sites = range(window.frames).map((frame) => window.places.map((place) => this.decode(frame, ...place)));
    window.places.forEach((_, at) => {
      let weight = null, next = null;
      for (const site of this.sites.map((sites) => sites[at])) {
        if (site.multicast?.opcode.startsWith("COMMIT")) [weight, next] = [next, null];
        if (isProgram(site.north) && site.north.to === "here") next = site.north;
        Object.assign(site, { weight, next });
      }
    });
  }

  decode(frame, row, col) {
    const ports = this.window.at(frame, row, col);
    // Integer operands are narrower than sums.
    const value = (word, isOperand) => numberOf(word, ports.is_float, isOperand ? FORMAT.operand_bits : 32);
    const message = (link) => {
      if (!(ports[link] % 2 ** FORMAT.fields.opcode)) return null;
      const fields = unpack((BigInt(ports[`${link}_high`]) << 32n) | BigInt(ports[link]), FORMAT.fields);
      const opcode = FORMAT.opcodes[fields.opcode] ?? "?";
      const next = fields.next_opcode ? `${FORMAT.opcodes[fields.next_opcode]} to ${route(fields.next_destination)}` : "";
      return { opcode, to: route(fields.destination), value: value(fields.value, opcode === "PROGRAM"), next };
    };
    const multicast = ports.multicast_opcode
      ? { opcode: FORMAT.opcodes[ports.multicast_opcode] ?? "?", to: "column", value: value(ports.multicast, true) } : null;
    return { north: message("north"), multicast, west: message("west"), east: message("east"), multiplied: ports.multiplied };
  }

  site(frame, row, col) { return this.sites[frame]?.[row * this.window.cols + col]; }
  multiplies(frame, row, col) { return this.site(frame, row, col).multiplied; }

  /** The value that each column multiplies in the window that reaches column 0 at `frame`. */
  inputs(frame) {
    return FORMAT.skews.map((skew, col) => {
      const multicast = this.site(frame + skew, 0, col)?.multicast;
      return multicast?.opcode.endsWith("MULTIPLY") ? multicast.value : null;
    });
  }

  /** Which columns of that window have what their left neighbour had in the one before. Zeros match by chance. */
  shifted(frame) {
    const before = range(Math.max(frame, 0)).findLast((at) => this.inputs(at)[0] !== null);
    const older = this.window.shifts && before !== undefined ? this.inputs(before) : [];
    return this.inputs(frame).map((value, col) => !!value && value === older[col - 1]);
  }

  draw(frame) {
    const board = this.board, { rows, cols, places } = this.window;
    for (const col of range(cols)) {
      const multicast = this.site(frame, 0, col).multicast;
      if (!multicast) continue;
      const [x, y] = board.corner(0, col + 0.5);
      const colour = this.shifted(frame - FORMAT.skews[col])[col] ? COLOURS.pink : COLOURS.violet;
      Object.assign(board.pen, { fillStyle: colour }).fillRect(x - 2, y - 7, 4, rows * board.cell + 5);
      board.text(-16 / board.cell, col + 0.5, multicast.opcode === "COMMIT" ? "commit" : brief(multicast.value, 6), colour);
    }
    for (const [row, col] of places) {
      const { multiplied, weight, next } = this.site(frame, row, col);
      board.square(row, col, 3, { fill: multiplied ? COLOURS.blue : weight ? "#d3e0f6" : next ? "#fdebc8" : COLOURS.idle });
      const held = weight ?? next;
      if (held) board.text(row + 0.52, col + 0.53, held.opcode === "ROUTE" ? "+" : brief(held.value, 5), multiplied ? "white" : COLOURS.ink);
    }
    for (const [row, col] of places) {
      const { north, west, east } = this.site(frame, row, col);
      if (north) board.arrow(row + 0.12, col + 0.25, [0, 1], COLOURS.amber, north.to === "here");
      if (west) board.arrow(row + 0.8, col + 0.04, [1, 0], "#12a565", west.to === "here");
      if (east && col === cols - 1) board.text(row + 0.52, cols + 0.08, brief(east.value, 8), COLOURS.green, "left");
    }
  }

  panel(frame, row, col) {
    const sites = this.sites[frame], columns = range(this.window.cols);
    const phase = (colour, name, number, unit) =>
      tableRow([[swatch(colour), name], unit, String(number)], { className: number ? "" : "muted" });
    const phases = element("table", { id: "phases" },
      phase(COLOURS.amber, "Program", sites.filter((site) => isProgram(site.north)).length, "messages going down"),
      phase(COLOURS.violet, "Multicast", columns.filter((at) => sites[at].multicast).length, "columns with a value"),
      phase(COLOURS.blue, "Multiply", sum(sites.map((site) => site.multiplied)), "sites"),
      phase("#12a565", "Reduce", sites.filter((site) => site.west).length, "sums going east"),
      phase(COLOURS.pink, "Shift", columns.filter((at) => this.shifted(frame - FORMAT.skews[at])[at]).length, "values from the left"));

    const site = this.site(frame, row, col);
    const messages = ["north", "multicast", "west", "east"].flatMap((link) => {
      const message = site[link], cells = message ? [message.opcode, message.to, brief(message.value)] : ["", "", ""];
      const then = link === "north" ? [tableRow(["", message?.next ? `then ${message.next}` : "\u00a0"], { className: "muted" })] : [];
      then.forEach((line) => (line.cells[1].colSpan = 3));
      return [tableRow([link === "east" ? "leaves east" : link, ...cells]), ...then];
    });

    const windows = range(frame + 1).filter((at) => this.inputs(at)[0] !== null).slice(-SHOWN_WINDOWS).map((at) => {
      const shifted = this.shifted(at);
      const line = tableRow([count(this.window.start + at), ...this.inputs(at).slice(0, 9).map((value) => (value === null ? "" : brief(value, 5)))]);
      [...line.cells].slice(1).forEach((cell, index) => cell.classList.toggle("shifted", shifted[index]));
      return line;
    });
    return [
      element("h3", {}, "In this cycle"), phases,
      element("h3", {}, `Messages at the site in row ${row}, column ${col}`),
      element("table", { id: "messages" }, tableRow(["link", "opcode", "to", "value"], {}, "th"), ...messages),
      element("h3", {}, "The latest windows, by column"),
      element("table", { className: "lean" }, tableRow(["cycle", ...columns.slice(0, 9).map(String)], {}, "th"), ...windows),
      element("p", { className: "muted" }, this.window.shifts
        ? "A shaded value equals its left neighbour's in the window before, as a shift by one makes it. Zeros are not marked."
        : "This mapping reads every window whole, so nothing shifts."),
    ];
  }
}
