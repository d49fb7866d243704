// A plain C++ harness for the accelerator, with the bench's memory and no cocotb, VPI or HDL clock.
// Usage: simulator MEMORY_FILE BUS_BYTES LATENCY [REGISTER VALUE]...
// It writes the registers, runs to the interrupt, and prints that run's cycles and processor time.
#include <fcntl.h>

#include <ctime>

#include "Vtop.h"
#include "axi_memory.h"

namespace {

void tick(Vtop& top, AxiMemory& memory, unsigned bus_bytes) {
    const AxiMemory::Outputs& out = memory.clock({
        {bool(top.m_axi_arvalid), bool(top.m_axi_arid), top.m_axi_araddr, top.m_axi_arlen, top.m_axi_arsize,
         top.m_axi_arburst},
        {bool(top.m_axi_awvalid), bool(top.m_axi_awid), top.m_axi_awaddr, top.m_axi_awlen, top.m_axi_awsize,
         top.m_axi_awburst},
        bool(top.m_axi_wvalid), bool(top.m_axi_wlast), bool(top.m_axi_rready), bool(top.m_axi_bready),
        &top.m_axi_wdata, &top.m_axi_wstrb,
    });
    top.clk = 1;
    top.eval();
    top.m_axi_rvalid = out.rvalid;
    top.m_axi_rid = out.rid;
    top.m_axi_rlast = out.rlast;
    top.m_axi_rresp = out.rresp;
    top.m_axi_wready = out.wready;
    top.m_axi_bvalid = out.bvalid;
    top.m_axi_bid = out.bid;
    top.m_axi_bresp = out.bresp;
    std::memcpy(&top.m_axi_rdata, out.rdata, bus_bytes);
    top.clk = 0;
    top.eval();
}

}  // namespace

int main(int argc, char** argv) {
    const auto number = [&](int index) { return unsigned(std::strtoul(argv[index], nullptr, 10)); };
    const unsigned bus_bytes = number(2);
    AxiMemory memory(open(argv[1], O_RDWR), bus_bytes, number(3));
    VerilatedContext context;
    Vtop top(&context);

    top.m_axi_arready = top.m_axi_awready = top.s_axil_bready = top.s_axil_rready = 1;
    top.s_axil_wstrb = 0xf;
    top.rst = 1;
    top.eval();
    tick(top, memory, bus_bytes);
    top.rst = 0;

    for (int index = 4; index + 1 < argc; index += 2) {
        top.s_axil_awaddr = number(index);
        top.s_axil_wdata = number(index + 1);
        top.s_axil_awvalid = top.s_axil_wvalid = 1;
        top.eval();
        while (top.s_axil_awvalid || top.s_axil_wvalid || !top.s_axil_bvalid) {
            const bool address_taken = top.s_axil_awready, data_taken = top.s_axil_wready;
            tick(top, memory, bus_bytes);
            if (address_taken) top.s_axil_awvalid = 0;
            if (data_taken) top.s_axil_wvalid = 0;
            top.eval();
        }
        tick(top, memory, bus_bytes);
    }

    const auto start = std::clock();
    unsigned long cycles = 0;
    for (; !top.irq; ++cycles) tick(top, memory, bus_bytes);
    std::printf("%lu %f\n", cycles, double(std::clock() - start) / CLOCKS_PER_SEC);
}
