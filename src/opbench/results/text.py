"""Makes text from a stranger's file safe to show."""


def printable(text: str) -> str:
    """Spells out newlines, terminal escapes, direction overrides and the like, as Python does."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def clip(text: str, size: int) -> str:
    """Printable text of about `size` bytes at most, ending in an ellipsis where it was cut."""
    encoded = printable(text[: size + 1]).encode()
    return encoded[:size].decode(errors="ignore") + ("…" if len(encoded) > size else "")
