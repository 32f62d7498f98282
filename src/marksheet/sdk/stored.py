"""What every object of the SDK shares: a uid in one store, and a way to show itself."""

from abc import ABC, abstractmethod
from datetime import datetime
from html import escape
from typing import TYPE_CHECKING, Any, Self

from marksheet.model.benchmarks import Benchmark, Criteria, Slice
from marksheet.model.datasets import Dataset
from marksheet.model.errors import InvalidInput, MarksheetError, shown
from marksheet.sdk.connection import Connection

if TYPE_CHECKING:
    from marksheet.service import Service


class Stored(ABC):
    """A handle on a record. Attributes are read from the store each time, so they are never stale."""

    _connection: Connection
    _uid: int

    def __init__(self, *_: object, **__: object) -> None:
        raise TypeError(f"Use {type(self).__name__}.get() for one that exists.")

    @classmethod
    def _at(cls, connection: Connection, uid: int) -> Self:
        made = cls.__new__(cls)
        made._connection, made._uid = connection, uid
        return made

    @property
    def uid(self) -> int:
        """The number that identifies this in its store."""
        return self._uid

    @property
    def _service(self) -> "Service":
        return self._connection.service

    def _uid_in(self, connection: Connection) -> int:
        if connection is not self._connection:
            raise InvalidInput(f"{self!r} comes from another connection, where its uid may mean something else.")
        return self._uid

    @abstractmethod
    def _facts(self) -> dict[str, Any]:
        """What a repr shows beside the uid."""

    def _shown_facts(self) -> dict[str, Any]:
        try:
            facts = {name: value for name, value in self._facts().items() if value is not None}
        except MarksheetError as error:
            facts = {"unavailable": str(error)}
        return {"uid": self._uid, **facts}

    def __repr__(self) -> str:
        facts = ", ".join(f"{name}={shown(value, 120)}" for name, value in self._shown_facts().items())
        return f"{type(self).__name__}({facts})"

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<tr><th>{name}</th><td style="text-align: left">{escape(str(value))}</td></tr>'
            for name, value in self._shown_facts().items()
        )
        # The classes keep a notebook from reading dollar signs as mathematics.
        return f'<table class="tex2jax_ignore mathjax_ignore"><caption>{type(self).__name__}</caption>{rows}</table>'

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and (other._connection, other._uid) == (self._connection, self._uid)

    def __hash__(self) -> int:
        return hash((type(self), self._uid))


class Named(Stored):
    """A record that a user names and describes."""

    @property
    @abstractmethod
    def _record(self) -> Dataset | Slice | Benchmark | Criteria: ...

    @property
    def name(self) -> str:
        """Its name, which no other of its kind has in the same store, dataset or benchmark."""
        return self._record.name

    @property
    def description(self) -> str | None:
        """What it is for."""
        return self._record.description

    @property
    def created_at(self) -> datetime:
        """When it was created."""
        return self._record.created_at
