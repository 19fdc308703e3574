"""Fitting and recommending on a Dask cluster, for ratings that one machine cannot hold."""

from penchant.errors import needs_extra

with needs_extra("cluster"):
    from penchant.cluster.lists import recommend_all
    from penchant.cluster.sources import Source

__all__ = ["Source", "recommend_all"]
