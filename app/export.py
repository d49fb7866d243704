"""Writes a result as input files for Timeloop."""

import re
from pathlib import Path

from gridfold.arch.modelled import Modelled
from gridfold.mapping.modelled.timeloop import left_out, to_timeloop
from gridfold.result import LayerResult

MAX_STEM = 100


def export_timeloop(rows: list[LayerResult], hw: Modelled, folder: Path) -> list[str]:
    """One file a layer. Returns notes for the user."""
    texts: dict[str, str] = {}
    for number, row in enumerate(rows, 1):
        # The number keeps repeated names apart.
        stem = f"{number:0{len(str(len(rows)))}}_" * (len(rows) > 1)
        stem += re.sub(r"[^\w-]", "_", row.layer.name, flags=re.ASCII)[:MAX_STEM]
        texts[f"{stem}.yaml"] = to_timeloop(row.layer.shape, hw, row.solution.mapping)
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    files = f"{len(texts)} files in {folder}" if len(texts) > 1 else str(folder / next(iter(texts)))
    return [f"Wrote {files} for timeloop-model.", *(f"The export leaves out {key}." for key in left_out(hw))]
