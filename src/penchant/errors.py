"""The one family of exceptions. A message gives the place, the value and the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager


class PenchantError(Exception):
    """The base of every error that penchant raises on purpose."""


class InputError(PenchantError, ValueError):
    """Data that cannot be read, or that can be read in two ways."""


class SettingError(PenchantError, ValueError):
    """A setting or argument that is out of range, or that does not apply."""


class UnknownIdError(PenchantError, LookupError):
    """A user or item that the model has not seen."""


class LimitError(PenchantError, ValueError):
    """A job past a stated limit, or too large for this machine's memory."""


class DivergenceError(PenchantError, ArithmeticError):
    """A fit whose numbers grew without bound."""


class ModelFileError(PenchantError, ValueError):
    """A model file that is missing, damaged, of another type or from a newer version."""


class OutputError(PenchantError, OSError):
    """A file that cannot be written."""


class ForkError(PenchantError, RuntimeError):
    """A call that needs Polars, in a process that was forked after Polars had started threads."""


class MissingExtraError(PenchantError, ImportError):
    """An optional dependency that is not installed."""


class PenchantWarning(UserWarning):
    """The answer is the best available, and the caller should know why it may be poor."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import in the block into a message with the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {error.name}, from penchant's '{extra}' extra. "
            f'In a clone of penchant, run: pip install ".[{extra}]"'
        ) from error
