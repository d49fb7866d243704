// The DPI functions of bench.sv.
#include <unistd.h>

#include <cerrno>
#include <thread>

#include "Vtop__Dpi.h"
#include "axi_memory.h"

static AxiMemory* memory;
static unsigned beat_bytes;

// The host holds the other end of standard input, which therefore closes however the host ends.
// A Python thread would not do: it needs the interpreter's lock while the Verilog may be looping.
void exit_with_host() {
    std::thread([] {
        char byte;
        while (read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR) {}
        std::_Exit(1);
    }).detach();
}

void memory_open(int fd, int bus_bytes, int latency) {
    memory = new AxiMemory(fd, bus_bytes, latency);
    beat_bytes = bus_bytes;
}

void memory_clock(svBit arvalid, svBit arid, unsigned araddr, char arlen, char arsize, char arburst,
                  svBit awvalid, svBit awid, unsigned awaddr, char awlen, char awsize, char awburst,
                  svBit wvalid, svBit wlast, svBit rready, svBit bready,
                  const svBitVecVal* wdata, const svBitVecVal* wstrb,
                  svBit* rvalid, svBit* rid, svBit* rlast, svBit* wready, svBit* bvalid, svBit* bid,
                  char* rresp, char* bresp, svBitVecVal* rdata) {
    const AxiMemory::Outputs& out = memory->clock({
        {bool(arvalid), bool(arid), araddr, uint8_t(arlen), uint8_t(arsize), uint8_t(arburst)},
        {bool(awvalid), bool(awid), awaddr, uint8_t(awlen), uint8_t(awsize), uint8_t(awburst)},
        bool(wvalid), bool(wlast), bool(rready), bool(bready), wdata, wstrb,
    });
    *rvalid = out.rvalid;
    *rid = out.rid;
    *rlast = out.rlast;
    *wready = out.wready;
    *bvalid = out.bvalid;
    *bid = out.bid;
    *rresp = out.rresp;
    *bresp = out.bresp;
    std::memcpy(rdata, out.rdata, beat_bytes);
}
