"""Depths and latencies, in cycles, that the RTL is built from and the cycle model counts."""

# Bursts end at multiples of this many beats, so none crosses 4 KiB.
BURST_BEATS = 16
# How many steps may be loading or waiting, the one in the array included.
LOOKAHEAD = 8
# No step is issued while this many blocks of sums await their store. Reads outrank writes, so loads for
# a further block would only hold up the store that frees the accumulator for it.
STORES_AHEAD = 3
# Enough of the store's beats under way to cover the accumulator and the post-ops.
BEATS_AHEAD = 32
RESET = 4
# With nothing owed by the bus, no healthy layer leaves the feeder and the store idle this long.
WATCHDOG = 2**13

RAM_READ = 2
QUEUE = 2
SEQUENCER_SETTLE = 4
SEQUENCER_STEP = SEQUENCER_SETTLE + 2
WINDOW = 2
SCRATCHPAD_READ = RAM_READ + 6
SCRATCHPAD_WRITE = 3
INTEGER_MULTIPLY = 2
# Sums follow their address into the accumulator by this much, while the old sums are read.
SUM_LAG = RAM_READ + 1
ACCUMULATOR_READ = RAM_READ + 3
POST_OPS = 18
# From one tap of a float average to the next.
FLOAT_POOL = 4

# Two queues, two registers in the gather and one in the burst cutter.
_BLOCK_TO_BURST = 2 * QUEUE + 3
# The folder takes a step, sizes and times its first pass, and offers it to the feeder.
_STEP_TO_FEED = 4

# From one event to another. The odd cycle is the register that carries the news between engines.
START_TO_FETCH = 1
FETCHED_TO_ISSUE = 3 + SEQUENCER_SETTLE
ISSUE_TO_READ = _BLOCK_TO_BURST + 2
ISSUE_TO_FEED = QUEUE + _STEP_TO_FEED
LOADED_TO_FEED = SCRATCHPAD_WRITE + _STEP_TO_FEED - 1
# At the least, counted from when the descriptor's fields and what they decode to are in registers.
FETCHED_TO_FABRIC = SEQUENCER_SETTLE + ISSUE_TO_READ + LOADED_TO_FEED + WINDOW + SCRATCHPAD_READ
FED_TO_ISSUE = 1
STORED_TO_FEED = _STEP_TO_FEED
STORED_TO_ISSUE = 2
FILLED_TO_WRITE = 2 + _BLOCK_TO_BURST + ACCUMULATOR_READ
# The walker's three registers, and the one that gathers a beat.
POST_TO_WRITE = POST_OPS + 4
RESPONSE_TO_INTERRUPT = 1
