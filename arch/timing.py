"""Depths and latencies, in cycles, that the RTL is built from and the cycle model counts."""

# Bursts end at multiples of this many beats, so none crosses 4 KiB.
BURST_BEATS = 16
# How many steps may be loading or waiting, the one in the array included.
LOOKAHEAD = 8
# The shortest pass through the array. It covers the accumulator's read, add and write.
MIN_PASS = 4

RAM_READ = 2
QUEUE = 2
SEQUENCER_SETTLE = 4
SEQUENCER_STEP = SEQUENCER_SETTLE + 2
WINDOW = 2
SCRATCHPAD_READ = RAM_READ + 4
SCRATCHPAD_WRITE = 3
COLUMN = 4
# Sums follow their address into the accumulator by this much, while the old sums are read.
SUM_LAG = RAM_READ + 1
ACCUMULATOR_READ = RAM_READ + 3

# Two queues, and the registers of the gather and of the burst cutter.
_COMMAND_TO_BURST = 2 * QUEUE + 3

START_TO_FETCH = 1
ISSUE_TO_READ = _COMMAND_TO_BURST
LOADED_TO_FEED = SCRATCHPAD_WRITE + 4
FETCHED_TO_ISSUE = SEQUENCER_SETTLE + 2
ISSUE_TO_FEED = QUEUE + 5
FED_TO_ISSUE = 1
STORED_TO_FEED = 5
FILLED_TO_WRITE = _COMMAND_TO_BURST + ACCUMULATOR_READ + 2
RESPONSE_TO_INTERRUPT = 2


def array_latency(rows: int, cols: int, *, output_stationary: bool) -> int:
    """From a wave entering the array's edges to its sums leaving, side by side."""
    return cols + COLUMN + (0 if output_stationary else rows - 1)


def feed_to_filled(rows: int, cols: int, *, output_stationary: bool) -> int:
    """From the cycle in which the feeder names a vector of sums to their being in the accumulator."""
    return WINDOW + SCRATCHPAD_READ + array_latency(rows, cols, output_stationary=output_stationary) + 2
