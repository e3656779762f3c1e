"""The one way that relray splits text, so that queries and labels match the training text."""

import re
import unicodedata

_POSSESSIVE = re.compile(r"(?<=\w)['\u2019]s\b")
_WORD = re.compile(r"[^\W_]+")


def tokenize(text: str) -> list[str]:
    """Lower-case runs of letters and digits: "A man's T-shirt." is a, man, t, shirt."""
    return _WORD.findall(_POSSESSIVE.sub("", unicodedata.normalize("NFKC", text).lower()))
