"""Suggestions for mistyped names."""

from collections.abc import Iterable

MAX_WORD = 100


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name most like `word`, in any letter case."""
    from difflib import get_close_matches

    names = {name.lower(): name for name in known}
    return next((names[name] for name in get_close_matches(word.lower()[:MAX_WORD], names, 1, cutoff)), None)


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """To follow the mistyped `word` in a message: the first name that it begins, or else the closest."""
    names = list(known)
    longer = (name for name in names if len(word) > 2 and name.lower().startswith(word.lower()))
    name = closest(word, names, 1) or next(longer, None) or closest(word, names, cutoff)
    return f" (did you mean {name}?)" if name else ""
