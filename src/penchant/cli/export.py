"""The command that writes a model's vectors."""

from typing import Annotated, Literal

from cyclopts import Parameter

import penchant
from penchant.cli.results import Output

_NESTING_FORMATS = "parquet", "json", "jsonl"


def export(
    model: str,
    /,
    side: Annotated[Literal["items", "users"], Parameter(show_default=True)] = "items",
    *,
    use: Annotated[Literal["similar", "recommend"], Parameter(show_default=True)] = "similar",
    output: Output = Output(),
) -> None:
    """Write a vector for each item or user.

    Parquet and JSON get one column of vectors; the other formats, a column for each dimension.

    Args:
        model: A model file.
        side: Whose vectors to write.
        use: With similar, dot products rank as `similar` does. With recommend, a user's vector by
            an item's is the factors' part of the list score.
    """
    import polars as pl

    from penchant.io.writing import file_format

    output = output.checked(model)
    frame = penchant.load(model).embeddings(side, use)
    if not (output.json or (output.path and file_format(output.path) in _NESTING_FORMATS)):
        vectors = frame["vector"].to_numpy()
        columns = pl.DataFrame(vectors, [f"v{at}" for at in range(vectors.shape[1])], orient="row")
        frame = frame.drop("vector").hstack(columns)
    output.write(frame)
