"""The one actor that the driver and the workers share: it knows which chunks are outstanding."""

import asyncio
from enum import Enum, auto
from typing import Any

import ray

Rows = list[dict[str, Any]]


class Entry(Enum):
    GO_ON = auto()
    RETIRED = auto()  # the driver no longer wants it
    CRASHED = auto()  # this stage took it up before, and never put it down


@ray.remote(num_cpus=0)
class Ledger:
    def __init__(self) -> None:
        self._outstanding: dict[int, Rows] = {}
        self._in_hand: set[tuple[int, str]] = set()
        self._posted = 0
        self._news = asyncio.Condition()

    async def update(self, posted: dict[int, Rows], retired: list[int]) -> None:
        """Chunks are numbered from 0, without gaps."""
        self._outstanding.update(posted)
        self._posted += len(posted)
        for number in retired:
            del self._outstanding[number]
        async with self._news:
            self._news.notify_all()

    async def chunks_from(self, first: int) -> list[Rows]:
        """The next chunks, once there are any.

        Ray may replay the task that reads them, and then skips its earlier outputs by position.
        So a retired chunk keeps its place, empty.
        """
        async with self._news:
            await self._news.wait_for(lambda: self._posted > first)
        numbers = range(first, min(self._posted, first + 1000))
        return [self._outstanding.get(number, []) for number in numbers]

    async def enter(self, number: int, stage: str) -> Entry:
        if number not in self._outstanding:
            return Entry.RETIRED
        if (number, stage) in self._in_hand:
            return Entry.CRASHED
        self._in_hand.add((number, stage))
        return Entry.GO_ON

    async def leave(self, number: int, stage: str) -> None:
        self._in_hand.discard((number, stage))
