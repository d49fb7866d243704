"""A folder of generated Verilog, with the description that it came from."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from gridfold.arch.generated import Generated
from gridfold.arch.hardware import load_hardware
from gridfold.workload.errors import InputError

TOP = "gridfold"
DESCRIPTION = "gridfold.toml"
MANIFEST = "gridfold.manifest.json"


class _Manifest(msgspec.Struct):
    """The digest of each file as it was written, which tells an edit from an older build."""

    format: int
    sha256: dict[str, str]
    top: str = TOP


def write_files(
    contents: Mapping[str, str | bytes],
    directory: Path,
    *,
    force: bool = False,
    top: str = TOP,
    products: Iterable[str] = (),
) -> list[Path]:
    """Replaces an earlier build in `directory`. Without `force`, no other file is touched.

    `products` are what tools will make of these files, and are deleted with the build that they came from.
    """
    directory.mkdir(parents=True, exist_ok=True)
    earlier = _manifest(directory, force).sha256
    files = {name: each.encode() if isinstance(each, str) else each for name, each in contents.items()}
    digests = {name: _digest(content) for name, content in files.items()}
    present = {
        path.name: _digest(path.read_bytes())
        for path in directory.iterdir()
        if path.name in files or path.name in earlier
    }
    foreign = sorted(
        name for name, found in present.items() if found not in (earlier.get(name), digests.get(name))
    )
    if foreign and not force:
        raise InputError(
            f"{directory} has files that gridfold did not write, or that were edited: {', '.join(foreign)}."
            " Choose another folder, or use --force to overwrite them"
        )
    for name in (*present.keys() - files.keys(), *products):
        (directory / name).unlink(missing_ok=True)
    files[MANIFEST] = msgspec.json.format(msgspec.json.encode(_Manifest(1, digests, top))) + b"\n"
    for name, content in files.items():
        (directory / name).write_bytes(content)
    return [directory / name for name in files]


def read_folder(directory: Path) -> tuple[Generated, dict[str, str]]:
    """The description, and every Verilog file as it now stands, the user's additions included.

    A prefix is taken off the modules' names, since the benches know them without.
    """
    if not (directory / DESCRIPTION).is_file():
        raise InputError(f"{directory} has no {DESCRIPTION}; make the folder with `gridfold gen -o`")
    hw = load_hardware(directory / DESCRIPTION)
    if not isinstance(hw, Generated):
        raise InputError(f"{directory / DESCRIPTION} describes model-only hardware, which has no Verilog")
    paths = sorted(path for path in directory.iterdir() if path.suffix in (".v", ".sv", ".vh", ".svh"))
    verilog = {path.name: path.read_text(encoding="utf-8-sig", errors="replace") for path in paths}
    return hw, renamed(verilog, _manifest(directory, lenient=True).top, TOP)


def renamed(files: Mapping[str, str], old: str, new: str) -> dict[str, str]:
    """With `new` for `old` at the start of each word, in the files' names and in their text."""
    start = re.compile(rf"\b{re.escape(old)}(?![^\W_])")
    return {start.sub(lambda _: new, name): start.sub(lambda _: new, text) for name, text in files.items()}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _manifest(directory: Path, lenient: bool) -> _Manifest:
    path = directory / MANIFEST
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Manifest) if path.exists() else _Manifest(1, {})
    except msgspec.DecodeError as error:
        if lenient:
            return _Manifest(1, {})
        raise InputError(f"{path}: {error}. Use --force to overwrite it") from error
