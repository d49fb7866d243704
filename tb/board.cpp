// A whole board's design, with its serial line on a pseudo-terminal. Arguments: that terminal's descriptor,
// the clock cycles in a bit, the share of bytes to damage, and a seed for choosing them.
#include <poll.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <deque>
#include <random>
#include <vector>

#include "Vtop.h"

namespace {

constexpr int kCyclesBetweenPolls = 256;
// With the line silent for this long, the clock stops until the host speaks.
constexpr uint64_t kAwakeCycles = 20000;

// Flips a bit of a byte, drops it or doubles it.
class Noise {
public:
    Noise(double share, unsigned seed) : strikes_(share), random_(seed) {}

    template <typename Bytes>
    void pass(uint8_t byte, Bytes& to) {
        if (!strikes_(random_)) return to.push_back(byte);
        const unsigned choice = random_() % 10;
        if (choice < 8) to.push_back(byte ^ 1 << choice);
        if (choice == 8) to.insert(to.end(), 2, byte);
    }

private:
    std::bernoulli_distribution strikes_;
    std::mt19937 random_;
};

}  // namespace

int main(int argc, char** argv) {
    const int terminal = std::atoi(argv[1]);
    const double bit_cycles = std::atof(argv[2]), share = std::atof(argv[3]);
    Noise to_board_noise(share, std::atoi(argv[4])), to_host_noise(share, ~std::atoi(argv[4]));
    std::deque<uint8_t> to_board;
    std::vector<uint8_t> to_host;
    // A start bit, eight bits from the lowest, and a stop bit.
    unsigned sending = 0, receiving = 0, bits_received = 0;
    double next_send = 0, next_sample = 0;
    uint64_t last_traffic = 0;
    Vtop board;
    board.rx = 1;

    for (uint64_t cycle = 0;; ++cycle) {
        board.rst = cycle < 8;
        board.clk = 0;
        board.eval();
        board.clk = 1;
        board.eval();

        if (cycle >= next_send) {
            if (!sending && !to_board.empty()) {
                sending = 1 << 9 | to_board.front() << 1;
                to_board.pop_front();
                next_send = last_traffic = cycle;
            }
            if (sending) {
                board.rx = sending & 1;
                sending >>= 1;
                next_send += bit_cycles;
            }
        }

        if (!bits_received && !board.tx && !board.rst) {
            bits_received = 1;
            next_sample = cycle + 1.5 * bit_cycles;
            last_traffic = cycle;
        } else if (bits_received && cycle >= next_sample) {
            receiving = receiving >> 1 | board.tx << 8;
            next_sample += bit_cycles;
            bits_received = (bits_received + 1) % 10;
            if (!bits_received) to_host_noise.pass(receiving, to_host);
        }

        if (cycle % kCyclesBetweenPolls == kCyclesBetweenPolls - 1) {
            // Like a real line, this one loses what the host leaves unread.
            if (!to_host.empty() && write(terminal, to_host.data(), to_host.size())) to_host.clear();
            // The host holds the other end of standard input, which closes however the host ends.
            pollfd files[] = {{terminal, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
            poll(files, 2, cycle - last_traffic > kAwakeCycles ? -1 : 0);
            if (files[1].revents) return 0;
            uint8_t bytes[4096];
            const ssize_t count = files[0].revents ? read(terminal, bytes, sizeof bytes) : 0;
            for (ssize_t index = 0; index < count; ++index) to_board_noise.pass(bytes[index], to_board);
        }
    }
}
