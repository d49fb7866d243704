// The simulated memory: an AXI4 slave whose timing the cycle model relies on (docs/simulation.md).
#pragma once

#include <sys/mman.h>
#include <sys/stat.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>

// ARREADY and AWREADY are always high, so they do not appear here.
class AxiMemory {
public:
    enum Response : uint8_t { OKAY = 0, SLVERR = 2, DECERR = 3 };

    struct Address {
        bool valid, id;
        uint32_t addr;
        uint8_t len, size, burst;
    };
    // What the master drives just before a clock edge. Data and strobes are little-endian.
    struct Inputs {
        Address ar, aw;
        bool wvalid, wlast, rready, bready;
        const void *wdata, *wstrb;
    };
    // What the memory drives until the next edge.
    struct Outputs {
        bool rvalid, rid, rlast, wready, bvalid, bid;
        uint8_t rresp, bresp;
        uint8_t rdata[128];
    };

    // The whole of the open file `fd` is the memory, from address 0.
    AxiMemory(int fd, unsigned bus_bytes, unsigned latency) : bus_bytes_(bus_bytes), latency_(latency) {
        struct stat file {};
        fstat(fd, &file);
        size_ = file.st_size;
        void* mapped = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (mapped == MAP_FAILED) {
            std::perror("cannot map the simulated memory");
            std::_Exit(1);
        }
        bytes_ = static_cast<uint8_t*>(mapped);
    }

    const Outputs& clock(const Inputs& in) {
        if (out_.rvalid && in.rready) finish_read_beat();
        if (out_.wready && in.wvalid) take_write_beat(in);
        if (out_.bvalid && in.bready) responses_.pop_front();
        if (in.ar.valid) reads_.push_back(accept(in.ar));
        if (in.aw.valid) writes_.push_back(accept(in.aw));

        ++edge_;  // What is offered from here on is transferred at this next edge.
        if (!out_.rvalid && is_due(reads_)) offer_read_beat();
        out_.wready = !out_.rvalid && !writes_.empty();
        out_.bvalid = is_due(responses_);
        if (out_.bvalid) {
            out_.bid = responses_.front().id;
            out_.bresp = responses_.front().response;
        }
        return out_;
    }

private:
    struct Burst {
        uint64_t addr, due;
        unsigned beats;
        bool id;
        Response response;
    };

    // Only aligned, full-width INCR bursts are served, and AXI forbids one to cross 4 KiB.
    Burst accept(const Address& a) const {
        const unsigned beats = a.len + 1u, length = beats * bus_bytes_;
        const bool legal = a.burst == 1 && (1u << a.size) == bus_bytes_ && a.addr % bus_bytes_ == 0 &&
                           a.addr % 4096 + length <= 4096;
        const bool inside = uint64_t{a.addr} + length <= size_;
        return {a.addr, edge_ + latency_, beats, a.id, !inside ? DECERR : legal ? OKAY : SLVERR};
    }

    bool is_due(const std::deque<Burst>& queue) const { return !queue.empty() && queue.front().due <= edge_; }

    void offer_read_beat() {
        const Burst& burst = reads_.front();
        out_.rvalid = true;
        out_.rid = burst.id;
        out_.rlast = burst.beats == 1;
        out_.rresp = burst.response;
        if (burst.response == OKAY) {
            std::memcpy(out_.rdata, bytes_ + burst.addr, bus_bytes_);
        } else {
            std::memset(out_.rdata, 0, bus_bytes_);
        }
    }

    void finish_read_beat() {
        out_.rvalid = false;
        reads_.front().addr += bus_bytes_;
        if (--reads_.front().beats == 0) reads_.pop_front();
    }

    void take_write_beat(const Inputs& in) {
        Burst& burst = writes_.front();
        if (burst.response == OKAY && in.wlast != (burst.beats == 1)) burst.response = SLVERR;
        if (burst.response == OKAY) {
            const auto* data = static_cast<const uint8_t*>(in.wdata);
            const auto* strobes = static_cast<const uint8_t*>(in.wstrb);
            for (unsigned lane = 0; lane < bus_bytes_; ++lane) {
                if (strobes[lane / 8] >> (lane % 8) & 1) bytes_[burst.addr + lane] = data[lane];
            }
        }
        burst.addr += bus_bytes_;
        if (--burst.beats == 0) {
            burst.due = edge_ + latency_;
            responses_.push_back(burst);
            writes_.pop_front();
        }
    }

    const unsigned bus_bytes_, latency_;
    uint8_t* bytes_;
    uint64_t size_, edge_ = 0;
    std::deque<Burst> reads_, writes_, responses_;
    Outputs out_{};
};
