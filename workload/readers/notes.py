"""Gathers a reader's notes, so that each is said once for all the layers that it concerns."""

NAMES_IN_A_NOTE = 3


class Notes(dict[str, list[str]]):
    """What was assumed -> the layers or lines that it concerns."""

    def __missing__(self, text: str) -> list[str]:
        return self.setdefault(text, [])

    def sentences(self) -> tuple[str, ...]:
        return tuple(f"{_some(places)}: {text}" for text, places in self.items())


def _some(places: list[str]) -> str:
    rest = f" and {len(places) - NAMES_IN_A_NOTE} more" if len(places) > NAMES_IN_A_NOTE else ""
    return ", ".join(places[:NAMES_IN_A_NOTE]) + rest
