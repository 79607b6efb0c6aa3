"""The executor's contract, and the one for pieces that this process can reach."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Executor(Protocol):
    """Holds pieces in row order. A task gets a piece, its item of `each` if given, then `args`."""

    def map(
        self, task: Callable[..., T], *args: Any, each: Sequence[Any] | None = None
    ) -> Iterable[T]:
        """Run a task on every piece, and bring back the results in order."""

    def reduce(
        self,
        merge: Callable[[T, T], T],
        task: Callable[..., T],
        *args: Any,
        each: Sequence[Any] | None = None,
    ) -> T:
        """Run a task on every piece, and merge the results two at a time, in any grouping."""

    def derive(
        self, task: Callable[..., Any], *args: Any, each: Sequence[Any] | None = None
    ) -> "Executor":
        """Run a task on every piece, and leave the results where they are, as new pieces."""


class LocalExecutor:
    """Visits pieces one after another. Each spreads its own work over the threads."""

    def __init__(self, pieces: list[Any]) -> None:
        self.pieces = pieces

    def map(
        self, task: Callable[..., T], *args: Any, each: Sequence[Any] | None = None
    ) -> Iterable[T]:
        return list(self._visit(task, args, each))

    def reduce(
        self,
        merge: Callable[[T, T], T],
        task: Callable[..., T],
        *args: Any,
        each: Sequence[Any] | None = None,
    ) -> T:
        return functools.reduce(merge, self._visit(task, args, each))

    def derive(
        self, task: Callable[..., Any], *args: Any, each: Sequence[Any] | None = None
    ) -> "LocalExecutor":
        return type(self)(list(self._visit(task, args, each)))

    def _visit(
        self, task: Callable[..., T], args: tuple[Any, ...], each: Sequence[Any] | None
    ) -> Iterator[T]:
        if each is None:
            return (task(piece, *args) for piece in self.pieces)
        return (task(piece, item, *args) for piece, item in zip(self.pieces, each, strict=True))
