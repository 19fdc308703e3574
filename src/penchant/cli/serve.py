"""The command that starts the server."""

import os
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from penchant.cli.input_files import File


def serve(
    model: str,
    /,
    *,
    host: Annotated[str, Parameter(metavar="ADDRESS", show_default=True)] = "127.0.0.1",
    port: Annotated[int, Parameter(show_default=True)] = 8000,
    token_file: File = None,
    workers: Annotated[int, Parameter(show_default=True)] = 1,
) -> None:
    """Answer over HTTP, and follow the model's file as it changes.

    Args:
        model: A model file.
        host: The address to listen on. Any but loopback needs a token.
        port: The port; 0 takes a free one.
        token_file: Holds the bearer token that requests must carry. PENCHANT_TOKEN does too.
        workers: The number of processes that answer. They share one copy of the model.
    """
    from penchant.server import access, serve

    token = os.environ.get(access.TOKEN_VARIABLE)
    if token_file is not None:
        token = Path(token_file).expanduser().read_text("utf-8-sig", "replace").strip()
    serve(model, host, port, token, workers)
