"""Which objects a caption names, to count the captions that invent one."""

import re
from collections.abc import Iterable
from pathlib import Path

from relray.models.words import tokenize

NAMES = Path(__file__).with_name("object_names.txt")
COLOUR = "orange"  # names the fruit only in the plural


class ObjectMentions:
    """Finds `classes` in text: by their own names, and COCO's also by everyday words."""

    def __init__(self, classes: Iterable[str]) -> None:
        self.classes = set(classes)
        self.meanings = {" ".join(tokenize(label)): label for label in self.classes}
        # Names of other classes are matched too, or "hot dog" would name a dog.
        for line in NAMES.read_text(encoding="utf-8").splitlines()[1:]:
            label, *others = re.split("[:,] ", line)
            for name in (label, *others):
                self.meanings.setdefault(name, label)
        longest_first = sorted(filter(None, self.meanings), key=len, reverse=True)
        self.pattern = re.compile(rf"\b(?!{COLOUR}\b)({'|'.join(longest_first)})(?:e?s)?\b")

    def __call__(self, caption: str) -> set[str]:
        names = self.pattern.findall(" ".join(tokenize(caption)))
        return {self.meanings[name] for name in names} & self.classes
