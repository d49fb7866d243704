"""Suggestions for mistyped names."""

from collections.abc import Iterable

MAX_WORD = 100


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The first known name that starts with `word`, or else the most like it. Letter case is free."""
    from difflib import get_close_matches

    names, typed = {name.lower(): name for name in known}, word.lower()[:MAX_WORD]
    longer = [name for name in names if len(typed) > 2 and name.startswith(typed)]
    found = [typed] if typed in names else longer or get_close_matches(typed, names, 1, cutoff)
    return names[found[0]] if found else None


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """To follow the mistyped `word` in a message. Empty if no name is close."""
    name = closest(word, known, cutoff)
    return f" (did you mean {name}?)" if name else ""
