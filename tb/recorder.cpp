// The DPI functions of signal_taps.sv. They keep the latest layers in a file that recording.py reads.
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>

#include "svdpi.h"

namespace {

constexpr int kTracks = 7;
// Shorter than any layer takes to reach the fabric, so that every tap is awake by then.
constexpr int kSleepCycles = 15;

struct Header {
    uint64_t cycles, bin_cycles, window_start;
};

// The file has the count of layers ended, and two slots: the host reads one layer while the next runs.
uint64_t* layers_ended;
size_t slot_bytes;
int bin_count, window_limit, side, words_each, period;

// Of the layer under way. Between layers there is no header.
Header* header;
uint64_t* bins;
uint32_t* window;
long long layer_start, window_opened;

void start_layer(long long now) {
    header = reinterpret_cast<Header*>(reinterpret_cast<char*>(layers_ended + 1) + *layers_ended % 2 * slot_bytes);
    bins = reinterpret_cast<uint64_t*>(header + 1);
    window = reinterpret_cast<uint32_t*>(bins + kTracks * bin_count);
    *header = {0, 1, 0};
    std::fill_n(bins, kTracks * bin_count, 0);
    // The counters hear of each cycle in the next.
    layer_start = now - period, window_opened = -1;
}

void merge_bins_in_pairs() {
    for (int bin = 0; bin < bin_count; bin++)
        for (int track = 0; track < kTracks; track++) {
            int first = 2 * bin * kTracks + track;
            bins[bin * kTracks + track] = 2 * bin < bin_count ? bins[first] + bins[first + kTracks] : 0;
        }
    header->bin_cycles *= 2;
}

}  // namespace

extern "C" {

void recorder_open(int fd, int bins_kept, int cycles, int corner, int words, int period_ns) {
    bin_count = bins_kept, window_limit = cycles, side = corner, words_each = words, period = period_ns;
    slot_bytes = sizeof *header + sizeof *bins * kTracks * bin_count +
                 sizeof *window * cycles * (side + 1) * side * words;
    void* file = mmap(nullptr, sizeof *layers_ended + 2 * slot_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    layers_ended = static_cast<uint64_t*>(file);
}

void recorder_count(long long now, svBit is_last, unsigned reads, unsigned writes, unsigned macs,
                    unsigned control, unsigned load, unsigned store, unsigned drain) {
    if (!header) start_layer(now);
    if (header->cycles == header->bin_cycles * bin_count) merge_bins_in_pairs();
    uint64_t* bin = bins + header->cycles++ / header->bin_cycles * kTracks;
    for (unsigned amount : {reads, writes, macs, control, load, store, drain}) *bin++ += amount;
    if (is_last) ++*layers_ended, header = nullptr;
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
    if (!header) return 0;
    if (active && window_opened < 0) window_opened = now, header->window_start = (now - layer_start) / period;
    long long frame = window_opened < 0 ? 0 : (now - window_opened) / period;
    if (frame >= window_limit) return kSleepCycles;
    std::copy_n(words, count, window + (frame * (side + 1) * side + place) * words_each);
    return 0;
}
}
