"""Which of a source's files are wanted, by their names."""

import fnmatch
import re
from collections.abc import Iterable

IMAGE_EXTENSIONS = frozenset(
    {"jpg", "jpeg", "jpe", "jfif", "mpo", "png", "apng", "webp", "tif", "tiff", "gif", "bmp"}
    | {"avif", "heic", "heif", "hif"}
)


def extension(name: str) -> str:
    """In lower case, and empty for what only looks like one, such as in `scan.0017`."""
    _, dot, ending = name.rpartition(".")
    plausible = dot and len(ending) <= 8 and ending.isalnum() and not ending.isdigit()
    return ending.lower() if plausible else ""


def is_image(name: str) -> bool:
    # macOS leaves a `._photo.jpg` of attributes beside each photo on other disks and in tars.
    return extension(name) in IMAGE_EXTENSIONS and not name.startswith("._", name.rfind("/") + 1)


def is_archive(name: str) -> bool:
    return name[-4:].lower() == ".tar"


def names_images(name: str) -> bool:
    return is_image(name) or is_archive(name)


class Selection:
    """`--include` and `--exclude`, applied to paths within the source."""

    def __init__(self, include: Iterable[str], exclude: Iterable[str]) -> None:
        self.include, self.exclude = _patterns(include), _patterns(exclude)
        self._included, self._excluded = _matcher(self.include), _matcher(self.exclude)

    def wants(self, path: str) -> bool:
        if self.exclude and self._excluded.match(path):
            return False
        return not self.include or bool(self._included.match(path))

    def may_want_inside(self, path: str) -> bool:
        """Whether an archive or a folder could hold a wanted file."""
        if self.exclude and self._excluded.match(path):
            return False
        return self.wants(path) or not all(map(is_archive, self.include))


def _patterns(given: Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _matcher(patterns: list[str]) -> re.Pattern[str]:
    """As in `.gitignore`, a pattern with no `/` in it matches a file or a folder at any depth."""
    globs = []
    for pattern in patterns:
        stem = pattern.removeprefix("**/").removeprefix("./").strip("/")
        anchored = "/" in pattern.rstrip("/") and not pattern.startswith("**/")
        for glob in {stem, stem.replace("/**/", "/")}:
            starts = [glob] if anchored else [glob, f"*/{glob}"]
            globs += [start + below for start in starts for below in ("", "/*")]
    return re.compile("|".join(map(fnmatch.translate, globs)))
