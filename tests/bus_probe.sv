// Stands in for the accelerator in the bench's own tests: an AXI master that logs when things happen.
// Registers 0 to 7 are written (see the names below); writing register 0 starts the bursts.
// Reading register i gives log[i].
module gridfold (
    input clk, rst,
    output irq,
    output m_axi_arid, m_axi_awid, m_axi_arlock, m_axi_awlock,
    output [31:0] m_axi_araddr, m_axi_awaddr,
    output [7:0] m_axi_arlen, m_axi_awlen,
    output [2:0] m_axi_arsize, m_axi_awsize, m_axi_arprot, m_axi_awprot,
    output [1:0] m_axi_arburst, m_axi_awburst,
    output [3:0] m_axi_arcache, m_axi_awcache, m_axi_wstrb,
    output m_axi_arvalid, m_axi_awvalid, m_axi_wvalid, m_axi_wlast, m_axi_rready, m_axi_bready,
    output [31:0] m_axi_wdata,
    input m_axi_arready, m_axi_awready, m_axi_wready, m_axi_bid, m_axi_bvalid,
    input m_axi_rid, m_axi_rlast, m_axi_rvalid,
    input [1:0] m_axi_bresp, m_axi_rresp,
    input [31:0] m_axi_rdata,
    input [11:0] s_axil_awaddr, s_axil_araddr,
    input [2:0] s_axil_awprot, s_axil_arprot,
    input [31:0] s_axil_wdata,
    input [3:0] s_axil_wstrb,
    input s_axil_awvalid, s_axil_wvalid, s_axil_bready, s_axil_arvalid, s_axil_rready,
    output s_axil_awready, s_axil_wready, s_axil_arready,
    output bit s_axil_bvalid, s_axil_rvalid,
    output bit [1:0] s_axil_bresp, s_axil_rresp,
    output bit [31:0] s_axil_rdata
);
  localparam Start = 0, ReadAddress = 1, Reads = 2, WriteAddress = 3, Beats = 4, Strobes = 5, ReadyFrom = 6;
  localparam Writes = 7, Silent = 100, Refused = 101, Finish = 102, Loop = 103, Display = 104;
  bit [31:0] setting[8], log[256];
  bit [31:0] now, reads_left, writes_left, r_beats, w_beats, responses;
  bit running;

  // Reads from edge 0 on, a cycle apart, and at most one write at edge 0. Each burst has `Beats` beats.
  assign {m_axi_arid, m_axi_awid, m_axi_arlock, m_axi_awlock} = 0;
  assign {m_axi_arprot, m_axi_awprot, m_axi_arcache, m_axi_awcache} = 0;
  assign {m_axi_arsize, m_axi_awsize, m_axi_arburst, m_axi_awburst} = {3'd2, 3'd2, 2'd1, 2'd1};
  assign m_axi_arlen = setting[Beats] - 1, m_axi_awlen = setting[Beats] - 1;
  assign m_axi_arvalid = reads_left != 0, m_axi_awvalid = writes_left != 0;
  assign m_axi_araddr = setting[ReadAddress] + 4 * setting[Beats] * now;
  assign m_axi_awaddr = setting[WriteAddress];
  assign m_axi_wvalid = running && w_beats < setting[Writes] * setting[Beats];
  assign m_axi_wlast = w_beats == setting[Beats] - 1;
  assign m_axi_wdata = 32'h44332211 + w_beats, m_axi_wstrb = setting[Strobes];
  assign m_axi_rready = now >= setting[ReadyFrom], m_axi_bready = 1;
  assign irq = running && r_beats == setting[Reads] * setting[Beats] && responses == setting[Writes];

  wire [9:0] written = s_axil_awaddr[11:2];
  assign s_axil_awready = s_axil_awvalid && s_axil_wvalid && written != Silent;
  assign s_axil_wready = s_axil_awready, s_axil_arready = 1;

  always @(posedge clk) begin
    now <= now + 1;
    if (m_axi_arvalid && m_axi_arready) reads_left <= reads_left - 1;
    if (m_axi_awvalid && m_axi_awready) writes_left <= 0;
    if (m_axi_rvalid && m_axi_rready) begin
      log[r_beats] <= {m_axi_rresp, m_axi_rlast, now[15:0]};
      log[64+r_beats] <= m_axi_rdata;
      r_beats <= r_beats + 1;
    end
    if (m_axi_wvalid && m_axi_wready) begin
      log[128+w_beats] <= now;
      w_beats <= w_beats + 1;
    end
    if (m_axi_bvalid) begin
      log[192] <= {m_axi_bresp, 1'b0, now[15:0]};
      responses <= responses + 1;
    end

    s_axil_rvalid <= s_axil_arvalid;
    s_axil_rdata  <= log[s_axil_araddr[9:2]];
    s_axil_bvalid <= s_axil_awready;
    s_axil_bresp  <= written == Refused ? 2 : 0;
    if (s_axil_awready) begin
      if (written < 8) setting[written] <= s_axil_wdata;
      if (written == Finish) $finish;
      if (written == Display) $display("the probe got %0d", s_axil_wdata);
      if (written == Loop) while (s_axil_wdata != 0) $fflush;
      if (written == Start) begin
        {now, r_beats, w_beats, responses} <= 0;
        {running, reads_left, writes_left} <= {1'b1, setting[Reads], setting[Writes]};
      end
    end
  end
endmodule
