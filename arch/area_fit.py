"""Written by `bench/area.py fit`."""

TRANSISTORS: dict[str, float] = {
    "shell": 656600.0,
    "systolic_pes": 6490.0,
    "output_stationary_pes": 2249.0,
    "skew_bits": 55.09,
    "mavec_columns": 126600.0,
    "bus_bits": 967.7,
    "sum_lanes": 19260.0,
    "integer_post_lanes": 169800.0,
    "systolic_float_pes": 52570.0,
    "float_sum_lanes": 96010.0,
    "mavec_float_pes": 47880.0,
}
SMALL_RAM_BITS: dict[str, float] = {
    "shell": 19570.0,
    "bus_bits_in_flight": 1.445,
    "integer_post_filters": 27.0,
    "mavec_kib": 6823.0,
}
HELD_OUT = 4
MEAN_ERROR = 0.075
WORST_ERROR = 0.183
