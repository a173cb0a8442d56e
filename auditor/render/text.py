"""Names from models, data and specs, made harmless to show."""

import unicodedata

# Controls, invisible formatting such as right-to-left overrides, surrogates and line separators.
_OBEYED = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})
# Persian and Indic spelling needs the two joiners.
_KEPT = frozenset("\n\u200c\u200d")


def plain(text: str) -> str:
    """The text with its control characters written out as escapes. Newlines are kept."""
    return text if text.isprintable() else "".join(map(_visible, text))


def one_line(text: str) -> str:
    """Like `plain`, for places where a newline would pass for the start of another entry."""
    return plain(text).replace("\n", "\\n")


def _visible(character: str) -> str:
    if character in _KEPT or unicodedata.category(character) not in _OBEYED:
        return character
    return character.encode("unicode_escape").decode("ascii")
