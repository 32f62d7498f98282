"""The one way for an interface to reach a store."""

import os
from typing import TYPE_CHECKING, cast

from marksheet.model.errors import InvalidInput
from marksheet.model.remedies import Interface
from marksheet.model.work import WorkOptions

if TYPE_CHECKING:
    from marksheet.service import Service


def store_url(url: str | None) -> str | None:
    return url or os.environ.get("MARKSHEET_URL") or None


def is_remote(url: str | None) -> bool:
    return url is not None and url.startswith(("http://", "https://"))


def connect(
    url: str | None = None,
    api_key: str | None = None,
    options: WorkOptions = WorkOptions(),
    interface: Interface = "command",
) -> "Service":
    """Open the store at `url`, else at `MARKSHEET_URL`, else the default one in the working folder."""
    if (url := store_url(url)) and is_remote(url):
        from marksheet.client.remote import Remote

        return cast("Service", Remote(url, api_key or os.environ.get("MARKSHEET_API_KEY"), interface))
    if api_key is not None:
        raise InvalidInput("api_key is for a server. A SQLite file or a postgresql:// URL takes none.")
    from marksheet.service import Service

    return Service.open(url, options).speaking(interface)
