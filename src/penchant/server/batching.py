"""Dynamic batching: lists that are asked for at the same moment are made in one call.

A batch costs half as much for each list as single calls do, and gives the same lists. No request
waits for others to arrive: a batch holds those that one turn of the event loop has read.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from penchant.errors import PenchantError
from penchant.server import responses, schemas
from penchant.server.handlers import Handlers

_PLAIN = {"user", "n", "repeats"}
_SMALLEST_BATCH = 3  # fewer are quicker one by one


@dataclass
class _Batch:
    users: list[schemas.Id] = field(default_factory=list)
    lists: list[responses.UserList] | None = None


class Batcher:
    """Used only on the event loop's thread."""

    def __init__(self) -> None:
        self._open: dict[Any, _Batch] = {}

    async def recommend(
        self, handlers: Handlers, query: schemas.Recommend
    ) -> responses.Items | responses.Lists:
        """What `handlers.recommend(query)` gives."""
        if query.user is None or not query.model_fields_set <= _PLAIN:
            return handlers.recommend(query)
        key = handlers, query.n, query.repeats
        batch = self._open.get(key) or self._open.setdefault(key, _Batch())
        place = len(batch.users)
        batch.users.append(query.user)
        await asyncio.sleep(0)  # the other requests of this turn join
        if place == 0 and len(self._open.pop(key).users) >= _SMALLEST_BATCH:
            with suppress(PenchantError):  # each is then answered alone, with its own error
                batch.lists = handlers.lists(batch.users, n=query.n, repeats=query.repeats)
        if batch.lists is None:
            return handlers.recommend(query)
        own = batch.lists[place]
        return {"items": own["items"], "unknown_user": own["unknown_user"], "unknown_items": []}
