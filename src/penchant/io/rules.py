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
    """The number of each item for "boost", attribute for "cap" or type for "event-weights"."""
    numbers: dict[str, float] = {}
    for text in texts:
        name, _, value = text.rpartition("=")
        try:
            numbers[name.strip()] = int(value) if rule == "cap" else float(value)
        except ValueError:
            name = ""
        if not name:
            example = {"boost": "ITEM=2", "cap": "ATTRIBUTE=2"}.get(rule, "view=1,purchase=5")
            raise SettingError(f"Write {rule} as {example}, not {text!r:.60}.")
    return numbers
