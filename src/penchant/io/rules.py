"""Rules as the command line and query strings write them: NAME=VALUE."""

from collections.abc import Iterable

from penchant.errors import SettingError


def read_where(texts: Iterable[str]) -> dict[str, list[str]]:
    """The values of each attribute. A name that is repeated may have any of its values."""
    where: dict[str, list[str]] = {}
    for text in texts:
        name, _, value = text.partition("=")
        if not name or not value or name[-1] in "<>!":
            raise SettingError(f"Write where as NAME=VALUE or NAME=LOW..HIGH, not {text!r:.60}.")
        where.setdefault(name.strip(), []).append(value.strip())
    return where


def read_numbers(rule: str, texts: Iterable[str]) -> dict[str, float]:
    """The number of each item for "boost", or of each attribute for "cap"."""
    numbers: dict[str, float] = {}
    for text in texts:
        name, _, value = text.rpartition("=")
        try:
            numbers[name.strip()] = float(value) if rule == "boost" else int(value)
        except ValueError:
            name = ""
        if not name:
            example = "ITEM=2" if rule == "boost" else "ATTRIBUTE=2"
            raise SettingError(f"Write {rule} as {example}, not {text!r:.60}.")
    return numbers
