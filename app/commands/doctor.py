"""Show the tools that gridfold finds."""

from argparse import ArgumentParser, Namespace

from gridfold.output import print_json


def arguments(parser: ArgumentParser) -> None:
    pass


def execute(args: Namespace) -> list[str]:
    from gridfold.doctor import findings

    found = findings()
    if args.json:
        print_json(found)
    else:
        print("\n".join(f"{name:<10} {text}" for name, text in found.items() if name != "error"))
    return [found["error"]] if "error" in found else []
