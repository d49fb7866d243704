"""Written by `bench/area.py fit`."""

TRANSISTORS: dict[str, float] = {
    "shell": 645600.0,
    "systolic_pes": 5602.0,
    "output_stationary_pes": 2462.0,
    "skew_bits": 77.68,
    "mavec_columns": 32090.0,
    "bus_bits": 955.2,
    "sum_lanes": 18660.0,
    "integer_post_lanes": 175200.0,
    "float_post_lanes": 290900.0,
    "systolic_float_pes": 55330.0,
    "float_sum_lanes": 10220.0,
    "mavec_pes": 23500.0,
    "mavec_float_pes": 72970.0,
}
SMALL_RAM_BITS: dict[str, float] = {
    "shell": 19620.0,
    "bus_bits_in_flight": 1.453,
    "integer_post_filters": 26.27,
    "mavec_kib": 6620.0,
}
HELD_OUT = 4
MEAN_ERROR = 0.026
WORST_ERROR = 0.042
