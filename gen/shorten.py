"""Takes needless temporaries out of Yosys' Verilog, which then reads better and simulates faster."""

import re
from collections import Counter

_TEMPORARY = re.compile(r"\b_\d+_\b")
_DECLARATION = re.compile(r"^  (?:wire|reg) ((?:\[\d+:0\] )?)(_\d+_);\n", re.MULTILINE)
_DEFINITION = re.compile(r"^  assign (_\d+_) = (.*);.*\n", re.MULTILINE)
_FLIP_FLOP = re.compile(r"^(  always @\(posedge \w+\))\n    (\w+) <= (_\d+_);\n", re.MULTILINE)
_PROCESS = re.compile(r"^  always @\* begin\n    if \(\w+\) begin end\n((?:    .*\n)+)  end\n", re.MULTILINE)
_ASSIGNMENT = re.compile(r"^( +)(?!if |end )(.+?) = (.*);$", re.MULTILINE)
_UNUSED_TIME_ZERO = re.compile(r"^  reg time_zero = 0;\n(?![\s\S]*\(time_zero\))", re.MULTILINE)


def shorten(module: str) -> str:
    module = _clock_expressions(_clock_processes(_share_expressions(module)))
    uses = Counter(_TEMPORARY.findall(module))
    module = _DECLARATION.sub(lambda found: found[0] * (uses[found[2]] > 1), module)
    return _UNUSED_TIME_ZERO.sub("", module)


def _share_expressions(module: str) -> str:
    """Amaranth builds an expression again wherever it is used."""
    widths = {name: width for width, name in _DECLARATION.findall(module)}
    first: dict[tuple[str, str], str] = {}
    copies: dict[str, str] = {}

    def originals(text: str) -> str:
        return _TEMPORARY.sub(lambda name: copies.get(name[0], name[0]), text)

    def keep_first(definition: re.Match[str]) -> str:
        name = definition[1]
        if (original := first.setdefault((widths[name], originals(definition[2])), name)) == name:
            return definition[0]
        copies[name] = original
        return ""

    module = _DEFINITION.sub(keep_first, module)
    return originals(_DECLARATION.sub(lambda found: found[0] * (found[2] not in copies), module))


def _clock_processes(module: str) -> str:
    """A process that only works out a register's next value becomes that register's own clocked block."""
    uses, clocked = Counter(_TEMPORARY.findall(module)), set[str]()
    flip_flops = {name: (head, register) for head, register, name in _FLIP_FLOP.findall(module)}

    def clock(process: re.Match[str]) -> str:
        body = process[1]
        targets = _TEMPORARY.findall(" ".join(target for _, target, _ in _ASSIGNMENT.findall(body)))
        # Its other two uses are its declaration and the flip-flop.
        if len(set(targets)) != 1 or (name := targets[0]) not in flip_flops or uses[name] != len(targets) + 2:
            return process[0]
        clocked.add(name)
        head, register = flip_flops[name]
        body = _ASSIGNMENT.sub(r"\1\2 <= \3;", body).replace(name, register)
        body = body.removeprefix(f"    {register} <= {register};\n")
        return f"{head} begin\n{body}  end\n"

    module = _PROCESS.sub(clock, module)
    return _FLIP_FLOP.sub(lambda found: found[0] * (found[3] not in clocked), module)


def _clock_expressions(module: str) -> str:
    """The same for an expression. Its temporary is as wide as the register, so it means the same there."""
    uses, expressions = Counter(_TEMPORARY.findall(module)), dict(_DEFINITION.findall(module))
    # Its third use is its declaration.
    clocked = {name for _, _, name in _FLIP_FLOP.findall(module) if uses[name] == 3} & expressions.keys()
    module = _DEFINITION.sub(lambda found: found[0] * (found[1] not in clocked), module)
    return _FLIP_FLOP.sub(
        lambda found: found[0].replace(found[3], expressions[found[3]]) if found[3] in clocked else found[0],
        module,
    )
