// The stages between cocotbext-axi and the accelerator. Stalls cost no Python time here.
`timescale 1ns / 1ns

// Each stage has its own random numbers, so that a replay does not depend on the order of evaluation.
`define DICE \
  int unsigned state; \
  function automatic int unsigned roll(int unsigned sides); \
    state = state * 32'd747796405 + 32'd2891336453; \
    return 32'((64'(state) * sides) >> 32); \
  endfunction

// Passes each request on to the AxiRam at once, and holds its answers back.
// Without noise, it has the timing of the fast bench's memory.
module noisy_memory (input bit clk, rst, fresh, struck, axi_port axi);
  typedef enum {AR, R, AW, W, B} channel_t;
  typedef enum {EAGER, AFTER_VALID, ADDRESS_AFTER_DATA, DATA_AFTER_ADDRESS, MODELLED} manner_t;
  typedef struct {int unsigned due, order;} burst_t;
  typedef struct {bit last; bit [`BUS_BITS-1:0] data;} beat_t;

  /*verilator public_flat_rw_on*/
  // A hex digit of eighths for each channel, and a bit for each that stops when the fault strikes.
  int unsigned stalls, frozen;
  int unsigned spell = 1, latency, jitter, manner, reorder;
  // Reads with ID 1 get no answer.
  bit starves;
  // The bus address of the AxiRam's first byte.
  int unsigned origin;
  // The beat that gets `error` as its response, counted from 1.
  int unsigned bad_read, bad_write, error;
  bit ram_arready, ram_awready, ram_wready, ram_rvalid, ram_rid, ram_rlast, ram_bvalid, ram_bid;
  bit [`BUS_BITS-1:0] ram_rdata;
  /*verilator public_off*/
  /*verilator public_flat_rd_on*/
  // Read bursts with ID 0 that await their last beat.
  int unsigned loads_open;
  bit ram_arvalid, ram_arid, ram_awvalid, ram_awid, ram_wvalid, ram_wlast, ram_rready = 1, ram_bready = 1;
  bit [31:0] ram_araddr, ram_awaddr;
  bit [7:0] ram_arlen, ram_awlen;
  bit [2:0] ram_arsize, ram_awsize;
  bit [1:0] ram_arburst, ram_awburst;
  bit [`BUS_BITS-1:0] ram_wdata;
  bit [`BUS_BITS/8-1:0] ram_wstrb;
  /*verilator public_off*/

  burst_t reads[2][$];
  beat_t data[2][$];
  bit answers[$], failures[$];
  int unsigned answer_dues[$];
  `DICE
  int unsigned now, asked, read_beats, write_beats;
  // Write bursts whose address has come, less those whose data have.
  int addressed;
  bit [4:0] stalled, open;
  bit fails, is_legal;

  function automatic int unsigned due();
    return now + latency + roll(jitter + 1);
  endfunction

  function automatic bit has_beat(bit id);
    return data[id].size() != 0 && reads[id][0].due <= now + 1;
  endfunction

  function automatic bit [`BUS_BITS-1:0] garbage();
    return {(`BUS_BITS / 32){state}};
  endfunction

  always @(posedge clk) begin : serve
    bit rvalid, id, failed;
    now += 1;
    if (fresh) {state, read_beats, write_beats} = {bench.seed, 64'd0};
    for (int n = 0; n < 5; n++) begin
      if (fresh || roll(spell) == 0) stalled[n] = roll(8) < stalls[4*n+:4];
      open[n] = !stalled[n] && !(struck && frozen[n]);
    end

    // The AxiRam is always ready, and must not see a request that would stop it.
    is_legal = !rst && bench.violation == 0;
    ram_arvalid <= axi.arvalid && axi.arready && is_legal;
    ram_awvalid <= axi.awvalid && axi.awready && is_legal;
    ram_wvalid <= axi.wvalid && axi.wready && is_legal;
    {ram_arid, ram_araddr, ram_arlen} <= {axi.arid, axi.araddr - origin, axi.arlen};
    {ram_awid, ram_awaddr, ram_awlen} <= {axi.awid, axi.awaddr - origin, axi.awlen};
    {ram_arsize, ram_arburst, ram_awsize, ram_awburst} <= {axi.arsize, axi.arburst, axi.awsize, axi.awburst};
    {ram_wdata, ram_wstrb, ram_wlast} <= {axi.wdata, axi.wstrb, axi.wlast};
    if (ram_rvalid) data[ram_rid].push_back('{ram_rlast, ram_rdata});
    if (ram_bvalid) answers.push_back(ram_bid);

    if (axi.arvalid && axi.arready) begin
      reads[axi.arid].push_back('{due(), asked});
      asked += 1;
    end
    if (axi.awvalid && axi.awready) addressed += 1;
    if (axi.wvalid && axi.wready) begin
      write_beats += 1;
      fails |= write_beats == bad_write;
      if (axi.wlast) begin
        answer_dues.push_back(due());
        failures.push_back(fails);
        fails = 0;
        addressed -= 1;
      end
    end

    rvalid = axi.rvalid && !axi.rready;
    if (!rvalid) begin
      if (reorder != 0) id = has_beat(0) && has_beat(1) ? roll(2) != 0 : has_beat(1);
      else id = reads[0].size() == 0 || reads[1].size() != 0 && reads[1][0].order < reads[0][0].order;
      if (starves) id = 0;
      rvalid = open[R] && has_beat(id);
      // While RVALID is low, nothing else on the channel means anything.
      {axi.rid, axi.rlast, axi.rresp} <= state[31:28];
      axi.rdata <= garbage();
      if (rvalid) begin
        read_beats += 1;
        {axi.rid, axi.rlast} <= {id, data[id][0].last};
        axi.rresp <= read_beats == bad_read ? error[1:0] : 0;
        if (read_beats != bad_read) axi.rdata <= data[id][0].data;
        if (data[id][0].last) void'(reads[id].pop_front());
        void'(data[id].pop_front());
      end
    end
    axi.rvalid <= rvalid && !rst;
    loads_open <= reads[0].size();

    if (!axi.bvalid || axi.bready) begin
      {axi.bvalid, axi.bid, axi.bresp} <= {1'b0, state[27:25]};
      if (open[B] && answers.size() != 0 && answer_dues[0] <= now + 1) begin
        id = answers.pop_front();
        failed = failures.pop_front();
        {axi.bvalid, axi.bid, axi.bresp} <= {1'b1, id, failed ? error[1:0] : 2'b0};
        void'(answer_dues.pop_front());
      end
    end

    axi.arready <= open[AR] && (manner != AFTER_VALID || axi.arvalid && !axi.arready);
    axi.awready <= open[AW] && (manner != AFTER_VALID || axi.awvalid && !axi.awready)
        && (manner != ADDRESS_AFTER_DATA || addressed < 0 || addressed == 0 && axi.wvalid && !axi.wready);
    axi.wready <= open[W] && (manner != AFTER_VALID || axi.wvalid && !axi.wready)
        && (manner < DATA_AFTER_ADDRESS || addressed > 0) && (manner != MODELLED || !rvalid);

    if (rst) begin
      for (int n = 0; n < 2; n++) begin
        reads[n].delete();
        data[n].delete();
      end
      answers.delete();
      failures.delete();
      answer_dues.delete();
      {addressed, fails} = 0;
      axi.bvalid <= 0;
    end
  end
endmodule

// Delays each of the AxiLiteMaster's channels at random. An offer that has been let through stands.
module noisy_host (input bit clk, rst, fresh, lite_port lite);
  /*verilator public_flat_rw_on*/
  int unsigned stalls;
  bit cpu_awvalid, cpu_wvalid, cpu_bready, cpu_arvalid, cpu_rready;
  bit [11:0] cpu_awaddr, cpu_araddr;
  bit [31:0] cpu_wdata;
  bit [3:0] cpu_wstrb;
  /*verilator public_off*/
  /*verilator public_flat_rd_on*/
  wire cpu_awready = lite.awvalid && lite.awready, cpu_wready = lite.wvalid && lite.wready;
  wire cpu_arready = lite.arvalid && lite.arready;
  wire cpu_bvalid = lite.bvalid && lite.bready, cpu_rvalid = lite.rvalid && lite.rready;
  wire [1:0] cpu_bresp = lite.bresp, cpu_rresp = lite.rresp;
  wire [31:0] cpu_rdata = lite.rdata;
  /*verilator public_off*/

  `DICE
  bit [4:0] open;

  always @(posedge clk) begin : gate
    bit awvalid, wvalid, arvalid;
    if (fresh) state = ~bench.seed;
    for (int n = 0; n < 5; n++) open[n] = roll(8) >= stalls;
    awvalid = cpu_awvalid && (open[0] || lite.awvalid && !lite.awready);
    wvalid = cpu_wvalid && (open[1] || lite.wvalid && !lite.wready);
    arvalid = cpu_arvalid && (open[2] || lite.arvalid && !lite.arready);
    {lite.awvalid, lite.awaddr} <= {awvalid, awvalid ? cpu_awaddr : {6'd0, state[31:26]}};
    {lite.wvalid, lite.wdata, lite.wstrb} <= {wvalid, wvalid ? {cpu_wdata, cpu_wstrb} : '1};
    {lite.arvalid, lite.araddr} <= {arvalid, arvalid ? cpu_araddr : state[31:20]};
    {lite.bready, lite.rready} <= {cpu_bready && open[3], cpu_rready && open[4]};
  end
endmodule
