"""Tables of results to files and streams."""

from penchant.data.output import atomic, check_output

__all__ = ["atomic", "check_output"]
