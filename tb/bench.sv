// The fast bench. The clock and the memory run here, so Python wakes only to touch a register.
`timescale 1ns / 1ns

module bench;
  localparam int BusBits = `BUS_BITS;

  // Only these signals are visible to cocotb; a public signal cannot be optimized away.
  bit clk  /*verilator public_flat_rd*/;
  wire rst  /*verilator public_flat_rd*/;
  bit asleep  /*verilator public_flat_rw*/;
  wire irq  /*verilator public_flat_rd*/;
  bit [11:0] s_axil_awaddr  /*verilator public_flat_rw*/;
  bit s_axil_awvalid  /*verilator public_flat_rw*/;
  wire s_axil_awready  /*verilator public_flat_rd*/;
  bit [31:0] s_axil_wdata  /*verilator public_flat_rw*/;
  bit s_axil_wvalid  /*verilator public_flat_rw*/;
  wire s_axil_wready  /*verilator public_flat_rd*/;
  wire [1:0] s_axil_bresp  /*verilator public_flat_rd*/;
  wire s_axil_bvalid  /*verilator public_flat_rd*/;
  bit [11:0] s_axil_araddr  /*verilator public_flat_rw*/;
  bit s_axil_arvalid  /*verilator public_flat_rw*/;
  wire s_axil_arready  /*verilator public_flat_rd*/;
  wire [31:0] s_axil_rdata  /*verilator public_flat_rd*/;
  wire [1:0] s_axil_rresp  /*verilator public_flat_rd*/;
  wire s_axil_rvalid  /*verilator public_flat_rd*/;

  wire m_axi_arvalid, m_axi_arid, m_axi_awvalid, m_axi_awid;
  wire [31:0] m_axi_araddr, m_axi_awaddr;
  wire [7:0] m_axi_arlen, m_axi_awlen;
  wire [2:0] m_axi_arsize, m_axi_awsize;
  wire [1:0] m_axi_arburst, m_axi_awburst;
  wire m_axi_wvalid, m_axi_wlast, m_axi_rready, m_axi_bready;
  wire [BusBits-1:0] m_axi_wdata;
  wire [BusBits/8-1:0] m_axi_wstrb;
  bit m_axi_rvalid, m_axi_rid, m_axi_rlast, m_axi_wready, m_axi_bvalid, m_axi_bid;
  bit [1:0] m_axi_rresp, m_axi_bresp;
  bit [BusBits-1:0] m_axi_rdata;

  gridfold accelerator (
      .*,
      .m_axi_arready(1'b1), .m_axi_arlock(), .m_axi_arcache(), .m_axi_arprot(),
      .m_axi_awready(1'b1), .m_axi_awlock(), .m_axi_awcache(), .m_axi_awprot(),
      .s_axil_awprot(3'b0), .s_axil_wstrb(4'hf), .s_axil_bready(1'b1),
      .s_axil_arprot(3'b0), .s_axil_rready(1'b1)
  );

  import "DPI-C" function void exit_with_host();
  import "DPI-C" function void memory_open(input int fd, bus_bytes, latency);
  import "DPI-C" function void memory_clock(
    input bit arvalid, arid, input int unsigned araddr, input byte arlen, arsize, arburst,
    input bit awvalid, awid, input int unsigned awaddr, input byte awlen, awsize, awburst,
    input bit wvalid, wlast, rready, bready,
    input bit [BusBits-1:0] wdata, input bit [BusBits/8-1:0] wstrb,
    output bit rvalid, rid, rlast, wready, bvalid, bid,
    output byte rresp, bresp, output bit [BusBits-1:0] rdata);

  initial begin
    int fd, latency;
    if (!$value$plusargs("memory_fd=%d", fd) || !$value$plusargs("memory_latency=%d", latency))
      $fatal(1, "the bench needs +memory_fd and +memory_latency");
    exit_with_host();
    memory_open(fd, BusBits / 8, latency);
  end

  // Were cocotb to drive the reset, all that it reaches would be evaluated at every time step.
  bit [3:0] reset_left = '1;
  assign rst = reset_left[0];
  always @(posedge clk) reset_left <= reset_left >> 1;

  // While cocotb sleeps, an interrupt parks the clock, so time skips to the end of that sleep.
  // A callback on the interrupt would instead be polled several times a cycle.
  always begin
    #(`PERIOD_NS / 2) clk = 1;
    #(`PERIOD_NS / 2) clk = 0;
    if (asleep && irq) @(negedge asleep);
  end

  always @(posedge clk)
    if (!rst) begin : memory
      bit rvalid, rid, rlast, wready, bvalid, bid;
      byte rresp, bresp;
      bit [BusBits-1:0] rdata;
      memory_clock(
          m_axi_arvalid, m_axi_arid, m_axi_araddr, m_axi_arlen, 8'(m_axi_arsize), 8'(m_axi_arburst),
          m_axi_awvalid, m_axi_awid, m_axi_awaddr, m_axi_awlen, 8'(m_axi_awsize), 8'(m_axi_awburst),
          m_axi_wvalid, m_axi_wlast, m_axi_rready, m_axi_bready, m_axi_wdata, m_axi_wstrb,
          rvalid, rid, rlast, wready, bvalid, bid, rresp, bresp, rdata);
      {m_axi_rvalid, m_axi_rid, m_axi_rlast, m_axi_rresp} <= {rvalid, rid, rlast, rresp[1:0]};
      {m_axi_wready, m_axi_bvalid, m_axi_bid, m_axi_bresp} <= {wready, bvalid, bid, bresp[1:0]};
      m_axi_rdata <= rdata;
    end
endmodule
