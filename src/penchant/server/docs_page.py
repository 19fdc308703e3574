"""A page that lists the routes. It has no script, and loads nothing."""

from html import escape
from typing import Any

_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>penchant</title>
<style>body { font-family: sans-serif; max-width: 48em; margin: 2em auto }</style>
<h1>penchant</h1>
<p>The full description is in <a href="openapi.json">openapi.json</a>.</p>"""


def render(schema: dict[str, Any]) -> str:
    """The page for an OpenAPI schema."""
    lines = [_HEAD]
    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            fields = {given["name"]: given["schema"] for given in operation.get("parameters", ())}
            if body := operation.get("requestBody"):
                fields = body["content"]["application/json"]["schema"]["properties"]
            lines += [
                f"<h2>{method.upper()} {path}</h2><p>{escape(operation['description'])}</p><ul>",
                *(
                    f"<li><code>{name}</code>: {escape(field['description'])}</li>"
                    for name, field in fields.items()
                ),
                "</ul>",
            ]
    return "\n".join(lines)
