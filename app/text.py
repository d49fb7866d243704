"""Plain text for a terminal. Tables are aligned here because importing a library for it would slow `map`."""

from collections.abc import Sequence

ENERGY_UNITS = ("pJ", "nJ", "uJ", "mJ", "J")


def printable(text: str) -> str:
    """`text` with its control characters, line breaks apart, spelt out."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def aligned(rows: Sequence[dict[str, str]], left: Sequence[str]) -> list[str]:
    """A table under the first row's keys, less its empty columns. Those not in `left` are aligned right."""
    headings = [heading for heading in rows[0] if any(row.get(heading) for row in rows)]
    columns = []
    for heading in headings:
        cells = [heading, *(row.get(heading, "") for row in rows)]
        width = max(map(len, cells))
        columns.append([cell.ljust(width) if heading in left else cell.rjust(width) for cell in cells])
    header, *body = ("  ".join(cells) for cells in zip(*columns, strict=True))
    return [line.rstrip() for line in (header, "-" * len(header), *body)]


def energy(picojoules: float) -> str:
    step = max(index for index in range(len(ENERGY_UNITS)) if index == 0 or picojoules >= 1000**index)
    return f"{picojoules / 1000**step:,.1f} {ENERGY_UNITS[step]}"
