"""Which lines of the emitted Verilog can reach an output. Amaranth also emits logic that nothing reads."""

import re
from collections import defaultdict

TOP = "gridfold.v"
Net = tuple[str, str]
_NAME = re.compile(r"\\\S+|(?<![\w'$])[A-Za-z_]\w*")
_STATEMENT = re.compile(r"^  (?=assign |always |\w+ +\S+ +\($)", re.MULTILINE)
_TARGETS = re.compile(r"^ *(?:assign )?(?!if |end )(.+?) <?= ", re.MULTILINE)
_CONNECTION = re.compile(r"^    \.(\S+?) ?\((.*)\),?$", re.MULTILINE)
_OUTPUT = re.compile(r"^ *output .*?(\\\S+|\w+) *(?:=.*|[,;]?)$", re.MULTILINE)


def live_lines(sources: dict[str, str]) -> set[tuple[str, int]]:
    """Files and line numbers, from 0. A statement is live if any bit of anything that it drives may be."""
    outputs = {file: set(_OUTPUT.findall(text)) for file, text in sources.items()}
    reads: dict[Net, set[Net]] = defaultdict(set)
    lines: dict[Net, set[tuple[str, int]]] = defaultdict(set)
    for file, text in sources.items():
        head, *statements = _STATEMENT.split(text)
        first = head.count("\n")
        for statement in statements:
            span = range(first, first := first + statement.count("\n"))
            if statement.startswith(("assign ", "always ")):
                for target in _NAME.findall(" ".join(_TARGETS.findall(statement))):
                    reads[file, target] |= {(file, name) for name in _NAME.findall(statement)}
                    lines[file, target] |= {(file, number) for number in span}
                continue
            child = f"{statement.split()[0]}.v"
            for port, joined in _CONNECTION.findall(statement):
                for name in _NAME.findall(joined):
                    ends = [(file, name), (child, port)]
                    driven, driver = ends if port in outputs[child] else ends[::-1]
                    reads[driven].add(driver)
    live, found = set[Net](), {(TOP, name) for name in outputs[TOP]}
    while found:
        live |= found
        found = set[Net]().union(*(reads[net] for net in found)) - live
    return set[tuple[str, int]]().union(*(lines[net] for net in live))
