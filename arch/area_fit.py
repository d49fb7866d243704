"""Written by `bench/area.py fit`."""

TRANSISTORS: dict[str, float] = {
    "shell": 619100.0,
    "systolic_pes": 6016.0,
    "output_stationary_pes": 1761.0,
    "skew_bits": 87.43,
    "mavec_columns": 15250.0,
    "bus_bits": 692.5,
    "sum_lanes": 21260.0,
    "integer_post_lanes": 174600.0,
    "float_post_lanes": 216200.0,
    "systolic_float_pes": 62830.0,
    "mavec_pes": 32820.0,
    "mavec_float_pes": 93190.0,
}
SMALL_RAM_BITS: dict[str, float] = {
    "shell": 22030.0,
    "bus_bits_in_flight": 1.416,
    "integer_post_filters": 27.03,
    "mavec_kib": 6787.0,
}
HELD_OUT = 1
MEAN_ERROR = 0.036
WORST_ERROR = 0.036
