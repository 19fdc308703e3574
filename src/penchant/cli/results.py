"""Where a command's table goes: a file, a terminal or a pipe."""

import io
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from penchant.cli.terminal import note, plain, show_table
from penchant.errors import SettingError
from penchant.permissions import PUBLIC, Access

if TYPE_CHECKING:
    import polars as pl

_TERMINAL_ROWS = 1000


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class Output:
    """The options of every command that gives a table."""

    output: Annotated[str | None, Parameter(alias="-o", metavar="FILE")] = None
    """Write to a file: .csv, .tsv, .parquet, .json, .jsonl or .xlsx."""
    json: bool = False
    """Write JSON, in place of a table on a terminal and CSV in a pipe."""
    no_escape: bool = False
    """Put no apostrophe before CSV text that a spreadsheet would run as a formula."""
    access: Annotated[Access, Parameter(parse=False)] = PUBLIC

    @property
    def path(self) -> str | None:
        """The file to write, or None for standard output."""
        return None if self.output == "-" else self.output

    @property
    def is_table(self) -> bool:
        """Whether to draw a table: the output is a terminal, and no format was asked for."""
        return self.path is None and not self.json and sys.stdout.isatty()

    def checked(self, *inputs: str | None) -> "Output":
        """Refuse, before any work is done, a file that cannot be written or is an input.

        Gives an output whose file is no more readable than the inputs.
        """
        from penchant.io.output import check_output
        from penchant.io.paths import access_of
        from penchant.io.writing import file_format

        if self.path is None:
            return self
        check_output(self.path, inputs)
        if self.json and file_format(self.path) not in ("json", "jsonl"):
            raise SettingError(f"--json does not go with {self.path}. Name the file .json.")
        return replace(self, access=access_of(*inputs))

    def write(self, frames: "pl.DataFrame | Iterable[pl.DataFrame]") -> None:
        """Write one frame, or many of one schema."""
        import polars as pl

        from penchant.data.report import counted
        from penchant.io.writing import Format, write_table

        frames = [frames] if isinstance(frames, pl.DataFrame) else frames
        if self.is_table:
            _show(frames)
            return
        target: Any = self.path or (_EscapedStdout() if sys.stdout.isatty() else sys.stdout)
        format: Format | None = "json" if self.json and self.path is None else None
        if cells := write_table(
            frames, target, format=format, escape=not self.no_escape, access=self.access
        ):
            note(
                f"Put an apostrophe before {counted(cells, 'cell')} that a spreadsheet would run "
                "as a formula; --no-escape leaves it out."
            )

    def write_record(self, fields: dict[str, Any]) -> None:
        """Write a table of one row, which a terminal shows as a line for each field."""
        import polars as pl

        if self.is_table:
            show_table(["", ""], [pair for pair in fields.items() if pair[1] is not None])
        else:
            self.write(pl.DataFrame([fields]))


class _EscapedStdout(io.TextIOBase):
    """Standard output for JSON on a terminal: escapes the control characters that JSON allows."""

    def write(self, text: str) -> int:
        return sys.stdout.write("\n".join(map(plain, text.split("\n"))))


def _show(frames: "Iterable[pl.DataFrame]") -> None:
    names: list[str] = []
    rows: list[tuple[Any, ...]] = []
    for frame in frames:
        names = frame.columns
        rows += frame.head(_TERMINAL_ROWS + 1).rows()
        if len(rows) > _TERMINAL_ROWS:
            break
    show_table(names, rows[:_TERMINAL_ROWS])
    if len(rows) > _TERMINAL_ROWS:
        note(f"These are the first {_TERMINAL_ROWS:,} rows. Use -o FILE or a pipe for them all.")
