"""A folder of generated Verilog, with the description that it came from."""

import hashlib
from pathlib import Path

import msgspec

from gridfold.arch.generated import Generated
from gridfold.arch.hardware import load_hardware, to_toml
from gridfold.workload.errors import InputError

DESCRIPTION = "gridfold.toml"
MANIFEST = "gridfold.manifest.json"


class _Manifest(msgspec.Struct):
    """The digest of each file as it was written, which tells an edit from an older build."""

    format: int
    sha256: dict[str, str]


def write_folder(hw: Generated, directory: Path, *, force: bool = False) -> list[Path]:
    """Replaces an earlier build in `directory`. Without `force`, no other file is touched."""
    from gridfold.gen.verilog import emit

    directory.mkdir(parents=True, exist_ok=True)
    earlier = _earlier_digests(directory, force)
    files = {name: text.encode() for name, text in (emit(hw) | {DESCRIPTION: to_toml(hw)}).items()}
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
    for name in present.keys() - files.keys():
        (directory / name).unlink()
    files[MANIFEST] = msgspec.json.format(msgspec.json.encode(_Manifest(1, digests))) + b"\n"
    for name, content in files.items():
        (directory / name).write_bytes(content)
    return [directory / name for name in files]


def read_folder(directory: Path) -> tuple[Generated, dict[str, str]]:
    """The description, and every Verilog file as it now stands, the user's additions included."""
    if not (directory / DESCRIPTION).is_file():
        raise InputError(f"{directory} has no {DESCRIPTION}; make the folder with `gridfold gen -o`")
    hw = load_hardware(directory / DESCRIPTION)
    if not isinstance(hw, Generated):
        raise InputError(f"{directory / DESCRIPTION} describes model-only hardware, which has no Verilog")
    paths = sorted(path for path in directory.iterdir() if path.suffix in (".v", ".sv", ".vh", ".svh"))
    return hw, {path.name: path.read_text(encoding="utf-8-sig", errors="replace") for path in paths}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _earlier_digests(directory: Path, force: bool) -> dict[str, str]:
    path = directory / MANIFEST
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Manifest).sha256 if path.exists() else {}
    except msgspec.DecodeError as error:
        if force:
            return {}
        raise InputError(f"{path}: {error}. Use --force to overwrite it") from error
