"""Reads SCALE-Sim topology files, in their convolution form and their GEMM form."""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path

from gridfold.workload.errors import InputError
from gridfold.workload.files import read_text, whole_number
from gridfold.workload.readers.notes import Notes
from gridfold.workload.shapes import Conv, Gemm, Layer, Shape, Workload

GEMM_COLUMNS = ("M", "N", "K")
CONV_COLUMNS = (
    *("IFMAP Height", "IFMAP Width", "Filter Height", "Filter Width"),
    *("Channels", "Num Filter", "Strides"),
)
BATCH = "Batch Size"

Row = list[str]


@dataclass(frozen=True)
class Columns:
    """Where a file keeps a layer's name and each of its sizes."""

    name: int
    sizes: dict[str, int]
    header: Row


def read_scalesim(path: Path) -> Workload:
    header, rows = _split_header(_rows(path))
    layers, notes, columns = [], Notes(), None
    for line, row in rows:
        if row == header:
            continue
        if _is_title(row):
            notes["skipped as a title or comment"].append(f"line {line}")
            continue
        columns = columns or _columns(header, row, notes)
        name = _cell(row, columns.name) or f"line {line}"
        if layers and _label(name) in ("total", "grandtotal"):
            notes["skipped as a row of totals"].append(f"line {line}")
            continue
        try:
            layers.append(Layer(name, _shape(name, row, columns, notes)))
        except InputError as error:
            raise InputError(f"{path}, line {line} ({name}): {error}") from error
    if not layers:
        raise InputError(
            f"{path} has no layers. A row is a name, then {', '.join(GEMM_COLUMNS)} "
            f"or {', '.join(CONV_COLUMNS)}, separated by commas, semicolons or tabs"
        )
    return Workload(path.stem, tuple(layers), notes.sentences())


def _rows(path: Path) -> list[tuple[int, Row]]:
    """The rows that hold anything, with their line numbers and without their empty last cells."""
    text = read_text(path)
    delimiter = max(",;\t", key=lambda mark: sum(mark in line for line in text.splitlines()))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error
    for _, row in rows:
        while row and not row[-1]:
            row.pop()
    return [(line, row) for line, row in rows if row]


def _split_header(rows: list[tuple[int, Row]]) -> tuple[Row, list[tuple[int, Row]]]:
    """The header is the last row of words above the first layer. Whatever precedes it is a title."""
    header, start = [], 0
    for index, (_, row) in enumerate(rows):
        numbers = sum(map(_is_number, row))
        if numbers >= 2 or (numbers and header):
            break
        if not numbers and sum(map(bool, row)) >= len(GEMM_COLUMNS):
            if _is_named(header, GEMM_COLUMNS) or _is_named(header, CONV_COLUMNS):
                break  # A layer whose sizes are all words, to be reported as such.
            header, start = row, index + 1
    return header, rows[start:]


def _columns(header: Row, first: Row, notes: Notes) -> Columns:
    """By name if the header names every size. Published headers are often wrong, so else by position."""
    labels = [_label(cell) for cell in header]
    batch = next(
        ({BATCH: index} for index, label in enumerate(labels) if label in ("batch", "batchsize")), {}
    )
    for form in (CONV_COLUMNS, GEMM_COLUMNS):
        if _is_named(header, form):
            sizes = {column: labels.index(_label(column)) for column in form} | batch
            others = [index for index in range(len(labels) + 1) if index not in sizes.values()]
            named = [index for index, label in enumerate(labels) if label in ("layer", "layername", "name")]
            return Columns((named or others)[0], sizes, header)
    is_conv = len(header) > len(CONV_COLUMNS) or _is_number(_cell(first, len(GEMM_COLUMNS) + 1))
    form = CONV_COLUMNS if is_conv else GEMM_COLUMNS
    for index, (column, heading) in enumerate(zip(form, header[1:], strict=False), 2):
        if _label(heading) != _label(column):
            notes["read by position, since the header does not name every size"].append(
                f"column {index} ({heading!r}) as {column}"
            )
    return Columns(0, {column: 1 + index for index, column in enumerate(form)} | batch, header)


def _shape(name: str, row: Row, columns: Columns, notes: Notes) -> Shape:
    sizes = {column: _size(row, index, column) for column, index in columns.sizes.items()}
    _note_other_cells(name, row, columns, notes)
    batch = sizes.pop(BATCH, 1)
    if tuple(sizes) == GEMM_COLUMNS:
        return Gemm(batch * sizes["M"], sizes["N"], sizes["K"])
    h, w, r, s, channels, filters, stride = sizes.values()
    groups = channels if "DP" in name else 1
    if groups > 1:
        notes["read as depthwise (DP in the name), with Num Filter filters for each channel"].append(name)
    elif filters == 1 and r * s > 1:
        notes["one filter, read as written; DP in a name makes a layer depthwise"].append(name)
    if (h - r) % stride or (w - s) % stride:
        notes["output size rounded down, where SCALE-Sim rounds it up"].append(name)
    return Conv(
        n=batch, c=channels, h=h, w=w, k=filters * groups, r=r, s=s, stride=(stride, stride), groups=groups
    )


def _note_other_cells(name: str, row: Row, columns: Columns, notes: Notes) -> None:
    for index, cell in enumerate(row):
        if index == columns.name or index in columns.sizes.values():
            continue
        heading = _cell(columns.header, index)
        if ratio := re.fullmatch(r"(\d+):(\d+)", cell):
            if ratio[1] != ratio[2]:
                notes[f"{cell} sparsity is not modelled, so computed as dense"].append(name)
        elif _is_number(cell) and heading:
            notes[f"column {heading!r} is not used"].append(name)
        elif _is_number(cell) and index == max(columns.sizes.values()) + 1:
            # It may be a batch, a second stride, or the rest of a row that a stray separator shifted.
            raise InputError(f"column {index + 1} holds {cell} but has no heading, such as {BATCH!r}")


def _size(row: Row, index: int, column: str) -> int:
    cell = _cell(row, index)
    if not cell and column == BATCH:
        return 1
    return whole_number(f"column {index + 1} ({column})", cell)


def _is_title(row: Row) -> bool:
    # A lone cell with a run of numbers in it is a layer with the wrong separators.
    is_lone = sum(map(bool, row)) == 1 and not re.search(r"\d+(?:[\s,;|]+\d+){2}", "".join(row))
    return is_lone or (row[0].startswith("#") and not _is_number(row[0][1:]))


def _is_named(header: Row, form: tuple[str, ...]) -> bool:
    labels = [_label(cell) for cell in header]
    return all(labels.count(_label(column)) == 1 for column in form)


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d[\d.,]*", cell))


def _label(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower()).removesuffix("s")


def _cell(row: Row, index: int) -> str:
    return row[index] if index < len(row) else ""
