"""Matches the words that people use with the labels or predicates that an output has."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from snowballstemmer.english_stemmer import EnglishStemmer

from relray.models.words import tokenize
from relray.search.everyday import USUAL_NAME

Key = tuple[str, ...]
FILLERS = frozenset(("a", "an", "the", "is", "are", "was", "were"))


@functools.lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    if word.endswith(("er", "ers")):  # or a skateboarder would be a skateboard
        return word.removesuffix("s")
    return EnglishStemmer().stemWord(word)  # a stemmer has state, so threads cannot share one


def key_of(text: str) -> Key:
    """What the forms of a phrase share: "Riding", "rides" and "is riding" give ("ride",)."""
    words = tokenize(text)
    return tuple(map(_stem, [word for word in words if word not in FILLERS] or words))


_USUAL_KEY = {key_of(form): key_of(name) for form, name in USUAL_NAME.items()}


class Names:
    """A set of labels, or of predicates."""

    def __init__(self, names: Iterable[str]) -> None:
        self.keys = {name: key_of(name) for name in sorted(set(names))}
        own, related = defaultdict(set), defaultdict(set)
        for name, key in self.keys.items():
            own[key].add(name)
            related[_USUAL_KEY.get(key, key)].add(name)  # "couch" finds a label called sofa
        everyday = {form: own[key] for form, key in _USUAL_KEY.items() if key in own}
        self._by_key: dict[Key, set[str]] = related | everyday | own  # the last is the closest
        self._by_key.pop((), None)
        self._longest = max(map(len, [*self._by_key, *_USUAL_KEY]))

    def matching(self, term: str) -> set[str]:
        """The names that `term` is a form of. A `*` in it stands for any letters."""
        if "*" in term:
            pattern = "*".join(" ".join(tokenize(piece)) for piece in term.split("*"))
            return {name for name in self.keys if fnmatchcase(" ".join(tokenize(name)), pattern)}
        return self._by_key.get(key_of(term), set())

    def sharing_a_verb(self, term: str) -> set[str]:
        """Looser, for predicates: "sitting" finds `sit on`, and "riding on" finds `ride`."""
        wanted = key_of(term)
        return {
            name
            for name, key in self.keys.items()
            if key and wanted and key[: len(wanted)] == wanted[: len(key)]
        }

    def ending_like(self, names: set[str]) -> set[str]:
        """`names`, and those that say more: who is asked to be `on` a sofa may `sit on` it."""
        ends = [self.keys[name] for name in names]
        return {name for name, key in self.keys.items() if any(key[-len(e) :] == e for e in ends)}

    def mentioned(self, text: str) -> list[set[str]]:
        """For each phrase of `text` that is a form of some of these names, those names."""
        return [names for _, _, names in self.spans(key_of(text))]

    def spans(self, key: Key) -> Iterator[tuple[int, int, set[str]]]:
        """(start, end, names). The longest phrase wins, so that a hot dog is never a dog."""
        start = 0
        while start < len(key):
            for end in range(min(start + self._longest, len(key)), start, -1):
                if (phrase := key[start:end]) in self._by_key or phrase in _EVERYDAY_KEYS:
                    if phrase in self._by_key:
                        yield start, end, self._by_key[phrase]
                    break
            start = end


_EVERYDAY_KEYS = {*_USUAL_KEY, *_USUAL_KEY.values()}
