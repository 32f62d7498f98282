"""Tells a field that a frame function passed on from a column that it wrote under the same name.

Equal values are no proof, since a prediction may equal the field that it replaces. So the function's frame, and each
that pandas derives from it, knows which of the watched fields nothing has been assigned to.
"""

from collections.abc import Iterable
from typing import Any, Self

import pandas as pd


class DataFrame(pd.DataFrame):
    """It has pandas' own name, which users see in their errors."""

    _internal_names_set = pd.DataFrame._internal_names_set | {"_unwritten"}  # type: ignore[attr-defined]
    _unwritten: frozenset[str] = frozenset()

    @property
    def _constructor(self) -> type["DataFrame"]:
        return DataFrame

    def __finalize__(self, other: Any, method: str | None = None, **options: Any) -> Self:
        # A merge or a concatenation has several sources.
        names = (
            name for source in getattr(other, "__dict__", {}).get("input_objs", [other]) for name in unwritten(source)
        )
        self._unwritten = frozenset(name for name in names if name in self.columns)
        return super().__finalize__(other, method, **options)  # type: ignore[misc, no-any-return]

    def _written(self, key: Any) -> None:
        names = key if isinstance(key, list | pd.Index) else [key]
        self._unwritten -= {name for name in names if isinstance(name, str)}

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)
        self._written(key)

    def __delitem__(self, key: Any) -> None:  # type: ignore[misc]
        super().__delitem__(key)
        self._written(key)

    @property
    def loc(self) -> Any:
        return _Indexer(self, super().loc)

    @property
    def at(self) -> Any:
        return _Indexer(self, super().at)


class _Indexer:
    def __init__(self, frame: DataFrame, indexer: Any) -> None:
        self._frame, self._indexer = frame, indexer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._indexer, name)

    def __call__(self, axis: Any = None) -> Any:
        return self._indexer(axis)

    def __getitem__(self, key: Any) -> Any:
        return self._indexer[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._indexer[key] = value
        if isinstance(key, tuple):
            self._frame._written(key[-1])


def watching(frame: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """The frame to give a function. One without these fields stays a plain one."""
    if not (present := frozenset(name for name in names if name in frame)):
        return frame
    watched = DataFrame(frame)
    watched._unwritten = present
    return watched


def unwritten(frame: object) -> frozenset[str]:
    return frame._unwritten if isinstance(frame, DataFrame) else frozenset()
