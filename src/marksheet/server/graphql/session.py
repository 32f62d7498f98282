"""What the resolvers of one request share: the caller's service, and the loaders that batch their look-ups."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import strawberry
from strawberry.dataloader import DataLoader

from marksheet.model.catalog import LARGEST_BATCH
from marksheet.service import Service


class Session:
    """A request has a thread and an event loop to itself, so its resolvers call the blocking service directly."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self.resolved = 0
        self._loaders: dict[Hashable, DataLoader[int, Any]] = {}

    def loader(self, key: Hashable, fetch: Callable[[list[int]], Sequence[Any]]) -> DataLoader[int, Any]:
        """Look-ups with equal keys are made together. `fetch` gives one value for each id, in order."""

        async def load(ids: list[int]) -> Sequence[Any]:
            return fetch(ids)

        if key not in self._loaders:
            self._loaders[key] = DataLoader(load, max_batch_size=LARGEST_BATCH)
        return self._loaders[key]

    def forget(self) -> None:
        self._loaders.clear()


Info = strawberry.Info[Session, None]
