// The protocol bench: cocotbext-axi's AxiLiteMaster and AxiRam, each behind a stage that adds noise.
//
// cocotb runs on `half`, the inverted clock, since Verilator reports an edge only after its registers
// have changed. What cocotb drives passes a register, and so behaves as if cocotb ran on `clk`.
`timescale 1ns / 1ns

interface axi_port;
  bit arvalid, arready, arid, arlock, awvalid, awready, awid, awlock;
  bit [31:0] araddr, awaddr;
  bit [7:0] arlen, awlen;
  bit [3:0] arcache, awcache;
  bit [2:0] arsize, awsize, arprot, awprot;
  bit [1:0] arburst, awburst, rresp, bresp;
  bit wvalid, wready, wlast, rvalid, rready, rid, rlast, bvalid, bready, bid;
  bit [`BUS_BITS-1:0] wdata, rdata;
  bit [`BUS_BITS/8-1:0] wstrb;
endinterface

interface lite_port;
  bit awvalid, awready, wvalid, wready, bvalid, bready, arvalid, arready, rvalid, rready;
  bit [11:0] awaddr, araddr;
  bit [31:0] wdata, rdata;
  bit [3:0] wstrb;
  bit [1:0] bresp, rresp;
endinterface

`define M(name) .m_axi_``name(axi.name)
`define S(name) .s_axil_``name(lite.name)
`define ADDRESS(c) `M(c``valid), `M(c``ready), `M(c``id), `M(c``addr), `M(c``len), `M(c``size), \
  `M(c``burst), `M(c``lock), `M(c``cache), `M(c``prot)

// Bound into RAMs. A needless read changes no result, and costs energy that the model does not know of.
module ram_tap (input clk, read_enable);
  bit is_scratchpad;
  initial begin
    string path, part = ".scratchpad.";
    path = $sformatf("%m");
    for (int n = 0; n < path.len(); n++) is_scratchpad |= path.substr(n, n + part.len() - 1) == part;
  end
  always @(negedge clk) if (is_scratchpad && read_enable) bench.new_ram_reads += 1;
endmodule

`ifdef MESSAGES
// A SiteO beside the accelerator, for the messages that no layer sends. Its clock runs only while it `plays`.
module lone_site (input bench_clk);
  /*verilator public_flat_rw_on*/
  bit plays, resets, takes_floats;
  bit [63:0] next_west, next_north;
  bit [35:0] next_multicast;
  /*verilator public_off*/
  /*verilator public_flat_rd_on*/
  wire [63:0] east, south;
  wire fault;
  /*verilator public_off*/

  wire clk = bench_clk && plays;
  bit rst, is_float;
  bit [63:0] west, north;
  bit [35:0] multicast;
  always @(posedge clk)
    {rst, is_float, west, north, multicast} <= {resets, takes_floats, next_west, next_north, next_multicast};
  gridfold_site_o site (.*, .multiplied(), .gated(), .took_weight());
endmodule
`endif

module bench;
  /*verilator public_flat_rw_on*/
  bit resets = 1;
  // A change of `job` starts the counts and the random numbers afresh.
  int unsigned job, seed;
  // The fault strikes once this many data beats have passed.
  int unsigned strike_beat;
  longint unsigned message;
  /*verilator public_off*/
  /*verilator public_flat_rd_on*/
  // `goes_on` tells that a burst began more than two cycles after an error response.
  bit half, struck, attention, goes_on;
  wire irq;
  bit [8*200-1:0] violation;
  int unsigned beats, interrupt_cycle, start_cycle;
  // Of the scratchpad's RAMs: in this job, and the most in one of its cycles.
  int unsigned ram_reads, most_ram_reads;
  /*verilator public_off*/

  bit clk, rst = 1, fresh, was_irq, was_struck;
  bit [2:0] failed;
  int unsigned last_job, cycle, new_ram_reads;
  axi_port axi ();
  lite_port lite ();

  gridfold accelerator (
      .clk, .rst, .irq, `ADDRESS(ar), `ADDRESS(aw),
      `M(wvalid), `M(wready), `M(wdata), `M(wstrb), `M(wlast), `M(bvalid), `M(bready), `M(bid), `M(bresp),
      `M(rvalid), `M(rready), `M(rid), `M(rdata), `M(rresp), `M(rlast),
      `S(awvalid), `S(awready), `S(awaddr), `S(wvalid), `S(wready), `S(wdata), `S(wstrb),
      `S(bvalid), `S(bready), `S(bresp), `S(arvalid), `S(arready), `S(araddr),
      `S(rvalid), `S(rready), `S(rdata), `S(rresp), .s_axil_awprot(3'b0), .s_axil_arprot(3'b0)
  );
  noisy_memory memory (.*);
  noisy_host host (.*);
  axi_rules rules (.*);

  always begin
    #(`PERIOD_NS / 2) {clk, half} = 2'b10;
    #(`PERIOD_NS / 2) {clk, half} = 2'b01;
  end

  // Only the first is kept: the rest may be its consequences.
  function automatic void broke(string rule);
    if (violation == 0) $sformat(violation, "%s, at %0d ns", rule, $time);
  endfunction

  always @(posedge clk) begin
    {rst, last_job, fresh, cycle} <= {resets, job, job != last_job, cycle + 32'd1};
    {was_irq, was_struck} <= {irq, struck};
    beats <= fresh ? 0 : beats + (axi.rvalid && axi.rready) + (axi.wvalid && axi.wready);
    struck <= !fresh && job == last_job && beats >= strike_beat;
    failed <= fresh ? 0 : {failed[1:0], failed[0] || axi.rvalid && axi.rresp[1] || axi.bvalid && axi.bresp[1]};
    goes_on <= !fresh && (goes_on || failed[2] && (axi.arvalid && !rules.ar.stood || axi.awvalid && !rules.aw.stood));
    attention <= irq && !was_irq || struck && !was_struck || violation != 0;
    if (irq && !was_irq) interrupt_cycle <= cycle;
    if (lite.awvalid && lite.awready && lite.awaddr == `START) start_cycle <= cycle;
    ram_reads <= fresh ? 0 : ram_reads + new_ram_reads;
    most_ram_reads <= fresh ? 0 : new_ram_reads > most_ram_reads ? new_ram_reads : most_ram_reads;
    new_ram_reads = 0;
    if (rst) violation = 0;
  end

`ifdef MESSAGES
  lone_site lone (.bench_clk(clk));
  bit [63:0] forced;
  always @(negedge clk)
    if (message != 0 && struck && !was_struck) begin
      forced = message;
      force accelerator.engines.array.core.west = forced;
    end else if (forced != 0) begin
      forced = 0;
      release accelerator.engines.array.core.west;
    end
`endif
endmodule
