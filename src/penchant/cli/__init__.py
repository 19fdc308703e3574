"""The `penchant` command.

Its modules import the library inside their functions, so that `--help` waits for none of it.
"""

from penchant.cli.process import main, run

__all__ = ["main", "run"]
