"""A recorded window, and the layouts that the player decodes it by."""

from base64 import b64encode
from typing import Any

from gridfold.arch import messages
from gridfold.arch.formats import INTEGER_BITS
from gridfold.arch.generated import Generated
from gridfold.arch.mavec import Mavec
from gridfold.mapping.nest import Mapping
from gridfold.tb import recording
from gridfold.tb.recording import Recording


def signals(recorded: Recording, mapping: Mapping) -> dict[str, Any]:
    return {
        "start": recorded.window_start,
        "shape": recorded.window_shape,
        "gzip": b64encode(recorded.window_gzip).decode(),
        "shifts": (mapping.block or {}).get("kernel_cols", 1) > 1 and mapping.feed in (None, "stacked_dw"),
    }


def signal_format(hw: Generated) -> dict[str, Any]:
    layouts = {
        "fabric": hw.fabric,
        "rows": hw.rows,
        "cols": hw.cols,
        "words": recording.WORDS[hw.fabric],
        "flags": recording.FLAGS[hw.fabric],
        "column_words": recording.COLUMN_WORDS,
    }
    if not isinstance(hw, Mavec):
        return layouts
    return layouts | {
        "fields": messages.FIELD_BITS,
        "opcodes": {opcode.value: opcode.name for opcode in messages.Opcode},
        "hop_bits": messages.HOP_BITS,
        "to_the_edge": messages.TO_THE_EDGE,
        "operand_bits": INTEGER_BITS,
        "skews": [hw.skew(col) for col in range(min(hw.cols, recording.CORNER))],
    }
