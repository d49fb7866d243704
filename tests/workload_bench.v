// A user's bench in plain Verilog: loads an exported image, runs its list, and compares the output.
// It fails on any unknown bit of any output, from the end of the reset on.
module workload_bench;
  localparam Bytes = `BUS_BITS / 8, Base = 32'h4000_0000;
  reg clk = 0, rst = 1;
  always #5 clk = ~clk;

  reg [`BUS_BITS-1:0] memory[0:`WINDOW_BYTES/Bytes-1], expected[0:`OUTPUT_BYTES/Bytes-1];
  wire [31:0] araddr, awaddr, rdata;
  wire [7:0] arlen, awlen;
  wire [`BUS_BITS-1:0] wdata;
  wire [Bytes-1:0] wstrb;
  wire [33:0] others;
  wire arid, arvalid, rready, awvalid, wvalid, wlast, bready, irq, written, answered;
  reg [31:0] read_at = 0, write_at = 0, value = 0;
  reg [11:0] offset = 0;
  reg [8:0] reads_left = 0;
  reg rid = 0, write_open = 0, bvalid = 0, writes = 0, reads = 0;

  gridfold accelerator (
      .clk(clk), .rst(rst), .irq(irq),
      .m_axi_arid(arid), .m_axi_araddr(araddr), .m_axi_arlen(arlen), .m_axi_arvalid(arvalid),
      .m_axi_arready(reads_left == 0), .m_axi_rvalid(reads_left != 0), .m_axi_rlast(reads_left == 1),
      .m_axi_rid(rid), .m_axi_rdata(memory[read_at]), .m_axi_rresp(2'b0), .m_axi_rready(rready),
      .m_axi_awaddr(awaddr), .m_axi_awlen(awlen), .m_axi_awvalid(awvalid), .m_axi_awready(!write_open),
      .m_axi_wdata(wdata), .m_axi_wstrb(wstrb), .m_axi_wlast(wlast), .m_axi_wvalid(wvalid),
      .m_axi_wready(write_open), .m_axi_bid(1'b0), .m_axi_bresp(2'b0), .m_axi_bvalid(bvalid), .m_axi_bready(bready),
      .m_axi_arsize(others[2:0]), .m_axi_arburst(others[4:3]), .m_axi_arlock(others[5]),
      .m_axi_arcache(others[9:6]), .m_axi_arprot(others[12:10]), .m_axi_awid(others[13]),
      .m_axi_awsize(others[16:14]), .m_axi_awburst(others[18:17]), .m_axi_awlock(others[19]),
      .m_axi_awcache(others[23:20]), .m_axi_awprot(others[26:24]),
      .s_axil_awaddr(offset), .s_axil_awprot(3'b0), .s_axil_awvalid(writes), .s_axil_awready(written),
      .s_axil_wdata(value), .s_axil_wstrb(4'hf), .s_axil_wvalid(writes), .s_axil_wready(others[27]),
      .s_axil_bresp(others[29:28]), .s_axil_bvalid(others[30]), .s_axil_bready(1'b1),
      .s_axil_araddr(offset), .s_axil_arprot(3'b0), .s_axil_arvalid(reads), .s_axil_arready(others[31]),
      .s_axil_rdata(rdata), .s_axil_rresp(others[33:32]), .s_axil_rvalid(answered), .s_axil_rready(1'b1)
  );

  integer n;
  always @(posedge clk)
    if (!rst) begin
      if (^{araddr, awaddr, rdata, arlen, awlen, wdata, wstrb, others, arid, arvalid, rready, awvalid, wvalid,
            wlast, bready, irq, written, answered} === 1'bx)
        $fatal(1, "an output is unknown");
      if (reads_left == 0 && arvalid) {read_at, reads_left, rid} <= {(araddr - Base) / Bytes, arlen + 9'd1, arid};
      if (reads_left != 0 && rready) {read_at, reads_left} <= {read_at + 32'd1, reads_left - 9'd1};
      if (!write_open && awvalid) {write_at, write_open} <= {(awaddr - Base) / Bytes, 1'b1};
      bvalid <= write_open && wvalid && wlast;
      if (write_open && wvalid) begin
        for (n = 0; n < Bytes; n = n + 1) if (wstrb[n]) memory[write_at][8*n+:8] <= wdata[8*n+:8];
        {write_at, write_open} <= {write_at + 32'd1, !wlast};
      end
    end

  task write(input [11:0] register, input [31:0] word);
    begin
      @(posedge clk) {offset, value, writes} <= {register, word, 1'b1};
      @(posedge clk) while (!written) @(posedge clk);
      writes <= 0;
    end
  endtask

  task read(input [11:0] register);
    begin
      @(posedge clk) {offset, reads} <= {register, 1'b1};
      @(posedge clk) reads <= 0;
      while (!answered) @(posedge clk);
    end
  endtask

  integer word;
  initial begin
    $readmemh("gridfold_image.hex", memory, 0, `IMAGE_BYTES / Bytes - 1);
    $readmemh("gridfold_expected.hex", expected);
    repeat (`RESET) @(posedge clk);
    rst <= 0;
    write(`WINDOW_BASE, Base);
    write(`DESCRIPTOR_COUNT, `COUNT);
    write(`INTERRUPT_ENABLE, `DONE);
    write(`START, 1);
    while (!irq) @(posedge clk);
    for (word = 0; word < 512; word = word + 4) read(word);
    for (word = 0; word < `OUTPUT_BYTES / Bytes; word = word + 1)
      if (memory[`OUTPUT_ADDRESS/Bytes+word] !== expected[word]) $fatal(1, "word %0d is wrong", word);
    $display("the output is as expected");
    $finish;
  end
  initial #1_000_000 $fatal(1, "no interrupt");
endmodule
