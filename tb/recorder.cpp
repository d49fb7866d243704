// The DPI functions of signal_taps.sv. They keep the latest job in a file that recording.py reads.
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>

#include "svdpi.h"

namespace {

constexpr int kTracks = 7;
// Shorter than any job takes to reach the fabric, so that every tap is awake by then.
constexpr int kSleepCycles = 15;

struct Header {
    uint64_t cycles, bin_cycles, window_start;
};

Header* header;
uint64_t* bins;
uint32_t* window;
int bin_count, window_limit, side, words_each, period;
long long job_start = -1, window_opened = -1;

}  // namespace

extern "C" {

void recorder_open(int fd, int bins_kept, int cycles, int corner, int words, int period_ns) {
    bin_count = bins_kept, window_limit = cycles, side = corner, words_each = words, period = period_ns;
    size_t bin_bytes = sizeof *bins * kTracks * bin_count;
    size_t window_bytes = sizeof *window * cycles * (side + 1) * side * words;
    void* file = mmap(nullptr, sizeof *header + bin_bytes + window_bytes, PROT_WRITE, MAP_SHARED, fd, 0);
    header = static_cast<Header*>(file);
    bins = reinterpret_cast<uint64_t*>(header + 1);
    window = reinterpret_cast<uint32_t*>(bins + kTracks * bin_count);
}

void recorder_start(long long now) {
    *header = {0, 1, 0};
    std::fill_n(bins, kTracks * bin_count, 0);
    // The counters hear of each cycle in the next.
    job_start = now - period, window_opened = -1;
}

void recorder_count(unsigned reads, unsigned writes, unsigned macs, unsigned control, unsigned load,
                    unsigned store, unsigned drain) {
    if (header->cycles == header->bin_cycles * bin_count) {
        for (int bin = 0; bin < bin_count; bin++)
            for (int track = 0; track < kTracks; track++) {
                uint64_t* pair = bins + 2 * bin * kTracks + track;
                bins[bin * kTracks + track] = 2 * bin < bin_count ? pair[0] + pair[kTracks] : 0;
            }
        header->bin_cycles *= 2;
    }
    uint64_t* bin = bins + header->cycles++ / header->bin_cycles * kTracks;
    for (unsigned amount : {reads, writes, macs, control, load, store, drain}) *bin++ += amount;
}

// The place in a frame of the instance at `path`, or -1 outside the corner. Columns have a row of their own.
int recorder_place(const char* path, int corner) {
    const struct { const char* format; int scale; } levels[] = {
        {".quad_%d_%d", 256}, {".tile_%d_%d", 16}, {".site_m_%d_%d", 4}, {".site_o_%d_%d", 1}};
    int row = 0, col = 0, down, across;
    bool is_column = false;
    for (const char* part = path; (part = std::strchr(part, '.')); part++) {
        for (auto [format, scale] : levels)
            if (std::sscanf(part, format, &down, &across) == 2) row += scale * down, col += scale * across;
        if (std::sscanf(part, ".column%d", &col) == 1) is_column = true;
        if (std::sscanf(part, ".pe%d", &row) == 1) is_column = false;
    }
    if (row >= corner || col >= corner) return -1;
    return (is_column ? corner : row) * corner + col;
}

// Returns how many cycles the tap may sleep. Until the window opens, each cycle overwrites its first frame.
int recorder_sample(long long now, int place, svBit active, int count, const svBitVecVal* words) {
    if (job_start < 0) return 0;
    if (active && window_opened < 0) window_opened = now, header->window_start = (now - job_start) / period;
    long long frame = window_opened < 0 ? 0 : (now - window_opened) / period;
    if (frame >= window_limit) return kSleepCycles;
    std::copy_n(words, count, window + (frame * (side + 1) * side + place) * words_each);
    return 0;
}
}
