// Monitors for the rules that the accelerator must keep on both of its ports.
`timescale 1ns / 1ns

module offer_stands #(parameter Name = "", parameter int Bits = 1)
    (input bit clk, rst, valid, ready, input bit [Bits-1:0] payload);
  bit stood, was_reset;
  bit [Bits-1:0] offered;
  always @(posedge clk) begin
    {stood, offered, was_reset} <= {valid && !ready && !rst, payload, rst};
    if (stood && !valid) bench.broke({Name, "VALID fell before its transfer"});
    if (stood && valid && payload != offered) bench.broke({Name, "'s payload changed before its transfer"});
    if (was_reset && valid) bench.broke({Name, "VALID was high in reset"});
  end
endmodule

`define REQUEST(c) {axi.c``id, axi.c``addr, axi.c``len, axi.c``size, axi.c``burst, axi.c``lock, axi.c``cache, axi.c``prot}

module axi_rules (input bit clk, rst, axi_port axi, lite_port lite);
  localparam int BusBytes = `BUS_BITS / 8;
  typedef enum {
    AR_STALL, AW_STALL, W_STALL, R_GAP, DATA_FIRST, INTERLEAVED, LONGEST_READ, LONGEST_WRITE, PAGE_END,
    PARTIAL_BEAT, EMPTY_BEAT
  } event_t;

  // The bus addresses of the first and last byte that the job may touch.
  int unsigned first  /*verilator public_flat_rw*/, last  /*verilator public_flat_rw*/;
  // A bit for each `event_t` so far, and the bursts that await their answer.
  int unsigned seen  /*verilator public_flat_rd*/;
  int open_reads  /*verilator public_flat_rd*/, open_writes  /*verilator public_flat_rd*/;

  offer_stands #("AR", 54) ar (clk, rst, axi.arvalid, axi.arready, `REQUEST(ar));
  offer_stands #("AW", 54) aw (clk, rst, axi.awvalid, axi.awready, `REQUEST(aw));
  offer_stands #("W", 9 * BusBytes + 1) w (clk, rst, axi.wvalid, axi.wready, {axi.wdata, axi.wstrb, axi.wlast});
  offer_stands #("AXI4-Lite B", 2) b (clk, rst, lite.bvalid, lite.bready, lite.bresp);
  offer_stands #("AXI4-Lite R", 34) r (clk, rst, lite.rvalid, lite.rready, {lite.rdata, lite.rresp});

  int unsigned promised[$];
  bit lasts[$];
  int unsigned beat;
  int lite_addresses, lite_data, lite_reads;
  bit in_burst[2];

  function automatic void check_burst(string name, int unsigned addr, len, size, burst, lock, cache);
    longint unsigned end_addr = 64'(addr) + (len + 1) * BusBytes - 1;
    if (burst != 1 || 1 << size != BusBytes || addr % BusBytes != 0 || lock != 0)
      bench.broke({name, " is not an aligned, full-width INCR burst"});
    if (!cache[1] && cache[3:2] != 0) bench.broke({name, "CACHE has a reserved value"});
    if (addr >> 12 != end_addr >> 12) bench.broke({name, " crosses a 4 KiB boundary"});
    if (addr < first || end_addr > last)
      bench.broke($sformatf("%s goes to 0x%h, outside 0x%h to 0x%h", name, addr, first, last));
    if (end_addr[11:0] == '1) seen[PAGE_END] = 1;
  endfunction

  always @(posedge clk) begin
    if (axi.arvalid) check_burst("AR", axi.araddr, axi.arlen, axi.arsize, axi.arburst, axi.arlock, axi.arcache);
    if (axi.awvalid) check_burst("AW", axi.awaddr, axi.awlen, axi.awsize, axi.awburst, axi.awlock, axi.awcache);
    open_reads += int'(axi.arvalid && axi.arready) - int'(axi.rvalid && axi.rready && axi.rlast);
    open_writes += int'(axi.awvalid && axi.awready) - int'(axi.bvalid && axi.bready);

    // AXI allows any value there, but one from another job must not leak.
    for (int n = 0; n < BusBytes; n++)
      if (axi.wvalid && !axi.wstrb[n] && axi.wdata[8*n+:8] != 0) bench.broke("WDATA is not 0 where WSTRB is");
    if (axi.awvalid && axi.awready) promised.push_back(axi.awlen);
    if (axi.wvalid && axi.wready) lasts.push_back(axi.wlast);
    while (promised.size() != 0 && lasts.size() != 0) begin
      if (lasts[0] != (beat == promised[0]))
        bench.broke($sformatf("WLAST is %0d in beat %0d of %0d", lasts[0], beat + 1, promised[0] + 1));
      beat = beat == promised[0] ? 0 : beat + 1;
      if (beat == 0) void'(promised.pop_front());
      void'(lasts.pop_front());
    end

    if (lite.bvalid && (lite_addresses == 0 || lite_data == 0)) bench.broke("AXI4-Lite B answers no write");
    if (lite.rvalid && lite_reads == 0) bench.broke("AXI4-Lite R answers no read");
    lite_addresses += int'(lite.awvalid && lite.awready) - int'(lite.bvalid && lite.bready);
    lite_data += int'(lite.wvalid && lite.wready) - int'(lite.bvalid && lite.bready);
    lite_reads += int'(lite.arvalid && lite.arready) - int'(lite.rvalid && lite.rready);

    seen[AR_STALL] |= axi.arvalid && !axi.arready;
    seen[AW_STALL] |= axi.awvalid && !axi.awready;
    seen[W_STALL] |= axi.wvalid && !axi.wready;
    seen[R_GAP] |= !axi.rvalid && (in_burst[0] || in_burst[1]);
    seen[DATA_FIRST] |= lasts.size() != 0;
    seen[INTERLEAVED] |= axi.rvalid && in_burst[!axi.rid];
    seen[LONGEST_READ] |= axi.arvalid && axi.arlen == `BURST_BEATS - 1;
    seen[LONGEST_WRITE] |= axi.awvalid && axi.awlen == `BURST_BEATS - 1;
    seen[PARTIAL_BEAT] |= axi.wvalid && axi.wstrb != 0 && axi.wstrb != '1;
    seen[EMPTY_BEAT] |= axi.wvalid && axi.wstrb == 0;
    if (axi.rvalid && axi.rready) in_burst[axi.rid] = !axi.rlast;

    if (rst) begin
      promised.delete();
      lasts.delete();
      {open_reads, open_writes, beat, lite_addresses, lite_data, lite_reads, in_burst[0], in_burst[1]} = 0;
    end
  end
endmodule
