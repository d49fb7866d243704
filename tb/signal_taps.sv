// Taps for recorder.cpp. They are bound into the design, and work within blocks compiled on their own.

module engine_tap (
    input logic clk, rst, ends,
    input int unsigned cycles, read_beats, write_beats, macs,
    input int unsigned stall_control, stall_load, stall_store, stall_drain
);
  import "DPI-C" function void recorder_open(input int fd, bins_kept, window, corner, words, period);
  import "DPI-C" function void recorder_count(
    input longint now, input bit is_last,
    input int unsigned read_beats, write_beats, macs, control, load, store, drain);

  int fd;
  initial begin
    if (!$value$plusargs("recording_fd=%d", fd)) $fatal(1, "the taps need +recording_fd");
    recorder_open(fd, `BINS, `WINDOW, `CORNER, `WORDS, `PERIOD_NS);
  end

  // The counts are a cycle late.
  bit ended;
  always @(posedge clk) begin
    ended <= ends;
    if (!rst && cycles != 0)
      recorder_count(
          $time, ended, read_beats, write_beats, macs, stall_control, stall_load, stall_store, stall_drain);
  end
endmodule

// The first `active` tap of a layer opens the window.
module place_tap #(int Words = 1) (
    input logic clk,
    input logic active,
    input bit [32*Words-1:0] words
);
  import "DPI-C" function int recorder_place(input string path, input int corner);
  import "DPI-C" function int recorder_sample(
    input longint now, input int place, input bit active, input int count, input bit [32*`WORDS-1:0] words);

  int place = -1, asleep;
  initial place = recorder_place($sformatf("%m"), `CORNER);
  always @(posedge clk)
    if (asleep != 0) asleep <= asleep - 1;
    else if (place >= 0) asleep <= recorder_sample($time, place, active, Words, (32 * `WORDS)'(words));
endmodule

bind gridfold engine_tap tap (
    .clk, .rst, .ends(done | layer_ends), .cycles(32'(count_cycles)), .macs(32'(count_macs)),
    .read_beats(32'(count_read_beats)), .write_beats(32'(count_write_beats)),
    .stall_control(32'(count_stall_control)), .stall_load(32'(count_stall_load)),
    .stall_store(32'(count_stall_store)), .stall_drain(32'(count_stall_drain)));

`ifdef MAVEC
bind gridfold_site_o place_tap #(8) tap (
    .clk, .active(north[3:0] != 0),
    .words({east, 25'd0, gated, multiplied, is_float, multicast[3:0], multicast[35:4], north, west}));
`else
bind gridfold_pe place_tap #(4) tap (
    .clk, .active(valid),
    .words({28'd0, gated, take_b, is_float, valid, sum, 32'(signed'(take_b ? b_in : b)), 32'(signed'(a))}));
bind gridfold_column place_tap #(2) tap (.clk, .active(1'b0), .words({32'(last_in), 32'(first_in)}));
`endif
