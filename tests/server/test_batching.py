import asyncio

from penchant.errors import InputError
from penchant.server.batching import Batcher
from penchant.server.handlers import Handlers
from penchant.server.schemas import Recommend


def together(handlers, queries):
    async def ask():
        batcher = Batcher()
        asked = (batcher.recommend(handlers, query) for query in queries)
        return await asyncio.gather(*asked, return_exceptions=True)

    return asyncio.run(ask())


def test_requests_that_arrive_together_get_what_each_would_alone(model, monkeypatch):
    handlers, users = Handlers(model), ["nobody", *map(str, model.users[:70])]
    options = {}, {"n": 3}, {"repeats": True}, {"repeats": "only"}
    queries = [Recommend(user=user, **option) for user in users for option in options]
    expected = list(map(handlers.recommend, queries))
    monkeypatch.delattr(Handlers, "recommend")  # so all must come from batches
    assert together(handlers, queries) == expected


def test_a_bad_request_spoils_no_other(films):
    handlers = Handlers(films)
    queries = [Recommend(user=user) for user in (" ", "ann", "ben", None)]
    queries.append(Recommend(user="ann", only=[1]))
    error, *answers = together(handlers, queries)
    assert isinstance(error, InputError)
    assert answers == list(map(handlers.recommend, queries[1:]))
