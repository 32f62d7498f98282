"""How one process does the work that it takes up."""

from msgspec import Struct


class WorkOptions(Struct, frozen=True):
    """What is not given here is read from `MARKSHEET_CLUSTER` and `MARKSHEET_ALLOW_UNCONFINED`, where it is used."""

    cluster: str | None = None
    allow_unconfined: bool = False
