"""Makes Yosys' Verilog easier to read and to lint, without changing what it describes."""

import re
from collections import Counter
from collections.abc import Mapping

_HEADER = re.compile(r"module (\w+)\(.*?\);\n", re.DOTALL)
# Yosys declares each port twice: its direction, and then its kind with any initial value.
_PORT = re.compile(r"^  (input|output) .*?(\w+);\n  ((?:wire|reg) .*?\b\2\b.*);\n", re.MULTILINE)
_ESCAPED = re.compile(r"\\(\S+) ")
_INSTANCE = re.compile(r"^(  (\w+) \S+ +\(\n)(.*?^  \);)", re.MULTILINE | re.DOTALL)
_ESCAPED_PORT = re.compile(r"(?<=^    \.)\\(\S+) ", re.MULTILINE)
_EMPTY_WIRE = re.compile(r"^  wire \[-1:0\] \w+;\n", re.MULTILINE)
_REPEATED = re.compile(r"(?<=[{,] )(\w+(?:\[\d+\])?)(?:, \1(?=,| \}))+")


def plain_names(modules: Mapping[str, str]) -> dict[str, str]:
    """Replaces escaped identifiers: `beat.last` becomes `beat__last`, and `beat$57` becomes `beat_2`."""
    names = {module: _new_names(text) for module, text in modules.items()}

    def rename_ports(instance: re.Match[str]) -> str:
        return instance[1] + _ESCAPED_PORT.sub(lambda port: names[instance[2]][port[1]], instance[3])

    def rename(module: str) -> str:
        return _ESCAPED.sub(lambda name: names[module][name[1]], _INSTANCE.sub(rename_ports, modules[module]))

    return {module: rename(module) for module in modules}


def _new_names(module: str) -> dict[str, str]:
    taken, copies = set(re.findall(r"\w+", _ESCAPED.sub("", module))), Counter[str]()
    names = {}
    for escaped in dict.fromkeys(_ESCAPED.findall(_ESCAPED_PORT.sub("", module))):
        # This one's initial value makes simulators run each `always @*` at time zero.
        stem = "time_zero" if escaped.startswith("$auto$") else re.sub(r"\$\d+|\]|^\$", "", escaped)
        # Only a keyword is escaped for no symbol of its own.
        stem = name = f"{stem}_" if escaped.isidentifier() else re.sub(r"\W", "__", stem)
        while name in taken or (f"\\{name} " in module and name == stem):
            copies[stem] += 1
            name = f"{stem}_{copies[stem] + 1}"
        taken.add(name)
        names[escaped] = name
    return names


def tidy(module: str, first_ports: Mapping[str, str]) -> str:
    """Gives each port one line. `first_ports` lead, each under its attributes."""
    # A logical not of several bits draws a width warning, and a reduction does not.
    module = _EMPTY_WIRE.sub("", module).replace("= ! ", "= ~| ")
    # A sign extension comes bit by bit, which a simulator would compute bit by bit.
    module = _REPEATED.sub(lambda run: f"{{{run[0].count(',') + 1}{{{run[1]}}}}}", module)
    header = _HEADER.match(module)
    assert header
    found = {name: f"{direction} {declaration}" for direction, name, declaration in _PORT.findall(module)}
    rank = {name: index for index, name in enumerate(first_ports or ("clk", "rst"))}
    names = sorted(found, key=lambda name: (rank.get(name, len(rank)), found[name].startswith("out"), name))
    ports = ",\n".join(f"{first_ports.get(name, '')}  {found[name]}" for name in names)
    return f"module {header[1]} (\n{ports}\n);\n{_PORT.sub('', module[header.end() :])}"
