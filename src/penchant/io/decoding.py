"""Decoding a stream a block at a time, so that memory does not grow with the text."""

import io
import re
from collections.abc import Iterator

from penchant import limits
from penchant.errors import InputError, LimitError

BLOCK = 1 << 22  # characters
_LONG_LINE = 50_000  # characters
_FIRST_LINES = 10_000  # the sample from which columns are chosen


def blocks(stream: io.TextIOWrapper, source: str) -> Iterator[str]:
    """Pieces of the text, each of whole lines that end in LF."""
    size, block = 0, BLOCK // 2  # short lines are parsed faster in blocks that the cache holds
    remedy = "Name its encoding with encoding= (--encoding), such as cp1252 or utf-16."
    try:
        while text := stream.read(block if size else BLOCK // 4):  # the first is parsed as text
            if not size and text.count("\n") < _FIRST_LINES:
                text, block = text + stream.read(BLOCK - len(text)), BLOCK
            if len(text) > _LONG_LINE and "\n" not in text[:_LONG_LINE]:
                text += stream.read(7 * BLOCK)  # each block has a cost for each of its columns
            text += stream.readline(limits.LINE_LENGTH + 1)
            if len(text) - text.rfind("\n", 0, -1) - 2 > limits.LINE_LENGTH:
                raise LimitError(f"{source} has a line over {limits.LINE_LENGTH:,} characters.")
            size += len(text)
            limits.check_limit(f"The unpacked size of {source}", size, limits.UNPACKED_SIZE)
            if "\0" in text:
                _refuse_binary(text[:4096].encode(), source)
                around = text[max(0, text.index("\0") - 20) :][:30]
                raise InputError(
                    f"{source} has a NUL character, near {around!r}. Remove it, unless the file is "
                    f"not {stream.encoding} text. {remedy}"
                )
            yield text if text.endswith("\n") else text + "\n"
    except UnicodeError as error:
        start, content = getattr(error, "start", 0), bytes(getattr(error, "object", b""))
        _refuse_binary(content[:4096], source)
        near = content[max(0, start - 20) : start + 20]
        raise InputError(
            f"{source} is not {stream.encoding} text, near {near!r}. {remedy}"
        ) from None


def _refuse_binary(content: bytes, source: str) -> None:
    """Raise unless these bytes could be text in some encoding."""
    for encoding in "latin-1", "utf-16", "utf-16-be", "utf-32", "utf-32-be":
        text = content.decode(encoding, "ignore")
        is_readable = encoding == "latin-1" or 4 * len(re.findall("[\n -~]", text)) > len(text)
        if is_readable and len(re.findall("[\0-\x08\x0e-\x19]", text)) <= 1 + len(text) // 500:
            return
    raise InputError(f"{source} is a binary file of an unknown form, not a table. Save it as CSV.")
