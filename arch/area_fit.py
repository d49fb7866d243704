"""Written by `bench/area.py fit`."""

TRANSISTORS: dict[str, float] = {
    "shell": 447200.0,
    "systolic_pes": 7537.0,
    "output_stationary_pes": 1048.0,
    "mavec_columns": 13840.0,
    "word_shifters": 1666.0,
    "sum_lanes": 14190.0,
    "systolic_float_pes": 62720.0,
    "float_sum_lanes": 49250.0,
    "mavec_pes": 31040.0,
    "mavec_float_pes": 80600.0,
}
SMALL_RAM_BITS: dict[str, float] = {
    "shell": 3996.0,
    "reads_in_flight": 29.33,
    "bus_bits": 21.04,
    "mavec_kib": 7108.0,
}
HELD_OUT = 2
MEAN_ERROR = 0.007
WORST_ERROR = 0.008
