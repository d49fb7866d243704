// Runs the exported C driver against the Verilated accelerator. The CPU has a write-back cache that holds
// the whole window, so a missing flush or invalidation shows. An argument is an offset in memory to damage.
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "Vtop.h"
#include "axi_memory.h"

#define GRIDFOLD_CUSTOM_IO
#include "gridfold.c"
#include "gridfold_workload.c"

constexpr uint32_t kBase = 0x35000, kBytes = GRIDFOLD_WORKLOAD_WINDOW_BYTES, kLine = 64;

static Vtop top;
static FILE* file = tmpfile();
static AxiMemory* memory;
static std::vector<uint8_t> cache(kBytes, 0xCC);
static long damaged = -1;

static void tick() {
    top.clk = 0;
    top.eval();
    const AxiMemory::Outputs& out = memory->clock({
        {bool(top.m_axi_arvalid), bool(top.m_axi_arid), top.m_axi_araddr, top.m_axi_arlen, top.m_axi_arsize,
         top.m_axi_arburst},
        {bool(top.m_axi_awvalid), bool(top.m_axi_awid), top.m_axi_awaddr, top.m_axi_awlen, top.m_axi_awsize,
         top.m_axi_awburst},
        bool(top.m_axi_wvalid), bool(top.m_axi_wlast), bool(top.m_axi_rready), bool(top.m_axi_bready),
        &top.m_axi_wdata, &top.m_axi_wstrb,
    });
    top.clk = 1;
    top.eval();
    top.m_axi_rvalid = out.rvalid, top.m_axi_rid = out.rid, top.m_axi_rlast = out.rlast, top.m_axi_rresp = out.rresp;
    top.m_axi_wready = out.wready, top.m_axi_bvalid = out.bvalid, top.m_axi_bresp = out.bresp;
    std::memcpy(&top.m_axi_rdata, out.rdata, GRIDFOLD_BUS_BYTES);
}

uint32_t gridfold_read(const gridfold_t*, uint32_t offset) {
    while (!top.s_axil_arready) tick();
    top.s_axil_araddr = offset, top.s_axil_arvalid = 1;
    tick();
    top.s_axil_arvalid = 0;
    while (!top.s_axil_rvalid) tick();
    const uint32_t value = top.s_axil_rdata;
    tick();
    return value;
}

void gridfold_write(const gridfold_t*, uint32_t offset, uint32_t value) {
    top.s_axil_awaddr = offset, top.s_axil_wdata = value, top.s_axil_awvalid = top.s_axil_wvalid = 1;
    while (!top.s_axil_awready) tick();
    tick();
    top.s_axil_awvalid = top.s_axil_wvalid = 0;
    while (!top.s_axil_bvalid) tick();
    tick();
}

template <typename Transfer>
static void by_lines(void* start, size_t bytes, Transfer transfer) {
    const size_t offset = static_cast<uint8_t*>(start) - cache.data();
    for (size_t line = offset / kLine * kLine; line < offset + bytes; line += kLine)
        if (transfer(fileno(file), &cache[line], kLine, kBase + line) != kLine) std::abort();
}

static void flush(void* start, size_t bytes) {
    if (damaged >= 0) cache[damaged] = ~gridfold_image[damaged];
    by_lines(start, bytes, pwrite);
}

static void invalidate(void* start, size_t bytes) { by_lines(start, bytes, pread); }

int main(int argc, char** argv) {
    if (argc > 1) damaged = std::atol(argv[1]);
    if (ftruncate(fileno(file), kBase + kBytes)) return 1;
    memory = new AxiMemory(fileno(file), GRIDFOLD_BUS_BYTES, MEMORY_LATENCY);
    top.m_axi_arready = top.m_axi_awready = top.s_axil_bready = top.s_axil_rready = top.rst = 1;
    top.s_axil_wstrb = 0xF;
    for (int cycle = 0; cycle < 4; ++cycle) tick();
    top.rst = 0;

    const gridfold_t device = {0, cache.data(), kBase, kBytes, flush, invalidate};
    std::puts(gridfold_describe(gridfold_workload_check(&device)));
    std::printf("%lu\n", static_cast<unsigned long>(gridfold_counter(&device, GRIDFOLD_COUNTER_CYCLES)));
}
