"""Starting the server: its socket, and one worker or several."""

import logging
import os
import socket

from threadpoolctl import threadpool_limits

from penchant.errors import SettingError
from penchant.io.output import PathLike
from penchant.limits import whole
from penchant.server.access import checked_address
from penchant.server.app import App
from penchant.server.reloader import Reloader
from penchant.server.supervisor import GENERATIONS, Supervisor
from penchant.server.worker import Worker

_WORKERS = 128


def serve(
    path: PathLike,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    workers: int = 1,
) -> None:
    """Serve a model file until SIGTERM or Ctrl-C. It takes over the process that calls it."""
    address, port = checked_address(host, token), whole("port", port, 0, 65535)
    if (workers := whole("workers", workers, 1, _WORKERS)) > 1 and not hasattr(os, "fork"):
        raise SettingError("Workers need fork, which Windows lacks. Leave --workers out.")
    with threadpool_limits(1, "blas"):  # its idle threads would spin on our cores
        reloader = Reloader(path)
        app = App(reloader, token, processes=GENERATIONS * workers)
        with _listener(str(address), port) as listener:
            server = Worker(app) if workers == 1 else Supervisor(app, reloader, workers)
            name = f"[{address}]" if address.version == 6 else address
            url = f"http://{name}:{listener.getsockname()[1]}"
            logging.getLogger("penchant").info("Serving %s at %s", path, url)
            if isinstance(server, Supervisor):
                server.run(listener)
            else:
                with reloader.polling():
                    server.run([listener])


def _listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise SettingError(
            f"Cannot listen on port {port} of {host}: {os.strerror(error.errno or 0)}. Give "
            "another with --port or --host."
        ) from None
