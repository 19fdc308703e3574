"""A model behind HTTP. See docs/serving.md."""

from penchant.errors import needs_extra

with needs_extra("serve"):
    from penchant.server.process import serve

__all__ = ["serve"]
