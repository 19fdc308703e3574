"""Tables for notebooks. Every cell is escaped, so that users' text stays text."""

from collections.abc import Iterable, Sequence
from html import escape


def html_table(
    rows: Iterable[Sequence[object]], header: Sequence[str] = (), notes: Iterable[str] = ()
) -> str:
    """A table with lines of notes below it. Under a header, columns after the first are figures."""

    def line(cells: Sequence[object], tag: str) -> str:
        sides = ["left", *["right" if header else "left"] * (len(cells) - 1)]
        pairs = zip(sides, map(_text, cells), strict=True)
        return "".join(f'<{tag} style="text-align:{side}">{it}</{tag}>' for side, it in pairs)

    head = f"<thead><tr>{line(header, 'th')}</tr></thead>" if header else ""
    body = "".join(f"<tr>{line(cells, 'td')}</tr>" for cells in rows)
    below = "<br>".join(map(_text, notes))
    # These classes keep MathJax 2 and 3 from typesetting whatever lies between two dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><table>{head}<tbody>{body}</tbody></table>'
        f"{f'<p>{below}</p>' if below else ''}</div>"
    )


def _text(value: object) -> str:
    return escape(str(value))
