"""Load, compute and store over time: the share of each span of cycles in which an engine works."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridfold.arch.generated import Generated
from gridfold.arch.registers import STALLS
from gridfold.arch.shell import ceil_pow2
from gridfold.mapping.generated.activity import activity
from gridfold.mapping.generated.notation import to_plan
from gridfold.mapping.nest import Mapping
from gridfold.tb.recording import BINS, Recording
from gridfold.workload.shapes import Shape

ENGINES = ("load", "compute", "store")


def measured_timeline(recording: Recording, hw: Generated) -> dict[str, Any]:
    tracks = {name: track.astype(float) for name, track in recording.tracks.items()}
    edges = _edges(recording.cycles, recording.bin_cycles)
    busy = {
        "load": tracks["read_beats"],
        "compute": np.diff(edges) - sum(tracks[f"stall_{cause}"] for cause in STALLS),
        "store": tracks["write_beats"],
        "macs": tracks["macs"] / hw.pes,
    }
    return _timeline("measured", edges, busy)


def predicted_timeline(shape: Shape, hw: Generated, mapping: Mapping, most_steps: int) -> dict[str, Any]:
    spans, cycles = activity(to_plan(shape, hw, mapping), most_steps)
    edges, busy = _edges(cycles, ceil_pow2(-(-cycles // BINS))), {}
    for engine in ENGINES:
        # An engine's spans never overlap, so its work so far rises through each and is level between.
        times = np.array([(0, 0), *(span[1:] for span in spans if span[0] == engine)], float)
        done = np.cumsum(times[:, 1] - times[:, 0])
        worked = np.column_stack([done - (times[:, 1] - times[:, 0]), done])
        busy[engine] = np.diff(np.interp(edges, times.ravel(), worked.ravel()))
    return _timeline("predicted", edges, busy)


def _edges(cycles: int, bin_cycles: int) -> NDArray[np.int64]:
    return np.array([*range(0, cycles, bin_cycles), cycles])


def _timeline(source: str, edges: NDArray[np.int64], busy: dict[str, Any]) -> dict[str, Any]:
    shares = {name: np.round(cycles / np.diff(edges), 3).tolist() for name, cycles in busy.items()}
    return {"source": source, "cycles": int(edges[-1]), "bin_cycles": int(edges[1]), "shares": shares}
