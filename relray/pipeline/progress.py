"""What a run tells its user on stderr: a bar on a terminal, and plain lines in a log."""

import sys
import time
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

LINE_SECONDS = 10.0


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def ask(question: str) -> bool:
    """No, unless someone at a terminal says yes."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def progress_line(done: int, failed: int, listed: int, total: int | None, rate: float) -> str:
    parts = [f"{done:,} of {total:,} images" if total else f"{done:,} of {listed:,}+ images"]
    if failed:
        parts.append(f"{failed:,} failed")
    if rate:
        parts.append(f"{rate:,.1f} a second")
    if rate and total and done < total:
        parts.append(f"{timedelta(seconds=round((total - done) / rate))} left")
    return ", ".join(parts)


class Display:
    def __init__(self) -> None:
        self._bar = Progress(
            BarColumn(),
            TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            refresh_per_second=2,
            redirect_stdout=False,
            disable=not sys.stderr.isatty(),
        )
        self._task = self._bar.add_task("Starting", total=None)
        self._said = time.monotonic()
        self._has_shown_work = False

    def __enter__(self) -> "Display":
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def show(self, line: str, done: int, total: int | None) -> None:
        self._bar.update(self._task, description=line, completed=done, total=total)
        first_work = done and not self._has_shown_work
        if self._bar.disable and (first_work or time.monotonic() - self._said > LINE_SECONDS):
            say(line)
            self._said, self._has_shown_work = time.monotonic(), bool(done)
