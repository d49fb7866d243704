"""Keeps the user's text from acting on a terminal."""


def printable(text: str) -> str:
    """`text` with its control characters, line breaks apart, spelt out."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)
