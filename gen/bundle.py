"""A workload as files, for a bench or firmware that has no Python."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gridfold.arch.generated import Generated
from gridfold.arch.registers import PAGE_BITS
from gridfold.gen.package import render

_BYTES_ON_A_LINE = 32


class Region(NamedTuple):
    """Bytes at an offset in the window. A tensor's `layout` has its name, dtype, shape and strides."""

    address: int
    data: bytes
    layout: dict[str, Any] | None = None


@dataclass
class DescriptorList:
    """`inputs` are the host's, and `outputs` what the list must leave for it."""

    address: int
    count: int
    cycles: int
    inputs: list[Region] = field(default_factory=list)
    outputs: list[Region] = field(default_factory=list)


def bundle(
    hw: Generated, top: str, name: str, constants: bytes, size: int, lists: Sequence[DescriptorList]
) -> dict[str, str | bytes]:
    """`constants` start the window, of `size` bytes. The image adds the first list's inputs to them."""
    image = bytearray(constants)
    for address, data, _ in lists[0].inputs:
        image = image.ljust(address + len(data), b"\0")
        image[address : address + len(data)] = data
    blobs = {"image": image, "inputs": bytearray(), "expected": bytearray()}

    def entry(region: Region, blob: str) -> dict[str, Any]:
        offset = region.address if blob == "image" else len(blobs[blob])
        if blob != "image":
            blobs[blob] += region.data + bytes(-len(region.data) % hw.bus_bytes)
        place = {"address": region.address, "bytes": len(region.data), "file": f"{top}_{blob}.bin"}
        return (region.layout or {}) | place | {"offset": offset}

    index = {
        "format": 1,
        "workload": name,
        "build": hw.identity,
        "window_bytes": size + -size % 2**PAGE_BITS,
        "lists": [
            {
                "descriptor_address": each.address,
                "descriptor_count": each.count,
                "cycles": each.cycles,
                "inputs": [entry(region, "inputs" if number else "image") for region in each.inputs],
                "outputs": [entry(region, "expected") for region in each.outputs],
            }
            for number, each in enumerate(lists)
        ],
    }
    contents = {blob: bytes(data) + bytes(-len(data) % hw.bus_bytes) for blob, data in blobs.items() if data}
    files: dict[str, str | bytes] = {f"{top}_workload.json": json.dumps(index, indent=1) + "\n"}
    for blob, data in contents.items():
        files |= {f"{top}_{blob}.bin": data, f"{top}_{blob}.hex": _hex(data, hw.bus_bytes)}
    arrays = {blob: (len(data), _c_initializer(data)) for blob, data in contents.items()}
    for suffix in "hc":
        files[f"{top}_workload.{suffix}"] = render(f"workload.{suffix}", top, index=index, arrays=arrays)
    return files


def _hex(data: bytes, word_bytes: int) -> str:
    """For `$readmemh`: a bus word on each line, with the byte of the lowest address at its right."""
    return "\n".join(reversed(data[::-1].hex("\n", word_bytes).split())) + "\n"


def _c_initializer(data: bytes) -> str:
    lines = data.hex("\n", -_BYTES_ON_A_LINE).split()
    return "\n".join("0x" + bytes.fromhex(line).hex(",").replace(",", ",0x") + "," for line in lines)
