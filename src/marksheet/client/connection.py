"""The one way for an interface to reach a store."""

import os
from typing import TYPE_CHECKING

from marksheet.model.errors import InvalidInput

if TYPE_CHECKING:
    from marksheet.service import Service


def connect(url: str | None = None, api_key: str | None = None) -> "Service":
    """Open the store at `url`, else at `MARKSHEET_URL`, else the default one in the working folder."""
    from marksheet.service import Service

    if api_key is not None:
        raise InvalidInput("api_key is for a server. A SQLite file or a postgresql:// URL takes none.")
    return Service.open(url or os.environ.get("MARKSHEET_URL") or None)
