"""Counts and latencies of requests over all workers, in Prometheus' text format."""

import mmap
import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence

import numpy as np

from penchant.server.reloader import Reloader

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_BUCKETS = 1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10
# A route's counters: its latency buckets, then its total time, then one at each HTTP status code.
_SECONDS, _FIRST_STATUS, _WIDTH = len(_BUCKETS) + 1, 100, 600


class RequestMetrics:
    """Counters in memory that forked workers share. Each writes its own row, so none locks."""

    def __init__(self, routes: Sequence[str], rows: int = 1) -> None:
        self._routes = [*routes, "other"]  # unknown paths must not each make a time series
        self._starts = {route: _WIDTH * place for place, route in enumerate(self._routes)}
        self._row_size = len(self._routes) * _WIDTH
        self._all = memoryview(mmap.mmap(-1, 8 * rows * self._row_size)).cast("d")
        self.use_row(0)

    def use_row(self, row: int) -> None:
        """Count in this row from now on. No other live process may have it."""
        self._own = self._all[row * self._row_size :]

    def record(self, path: str, status: int, seconds: float) -> None:
        """Count one response."""
        counters, start = self._own, self._starts.get(path, self._row_size - _WIDTH)
        counters[start + status] += 1
        counters[start + bisect_left(_BUCKETS, seconds)] += 1
        counters[start + _SECONDS] += seconds

    def render(self, reloader: Reloader) -> str:
        """The page that Prometheus scrapes."""
        totals = np.asarray(self._all).reshape(-1, len(self._routes), _WIDTH).sum(axis=0)
        counts, latencies = [], []
        for route, counters in zip(self._routes, totals, strict=True):
            for status in _FIRST_STATUS + np.flatnonzero(counters[_FIRST_STATUS:]):
                counts.append(f'{{route="{route}",status="{status}"}} {counters[status]:.0f}')
            below = np.cumsum(counters[:_SECONDS])
            for bound, count in zip((*_BUCKETS, "+Inf"), below, strict=True):
                latencies.append(f'_bucket{{route="{route}",le="{bound}"}} {count:.0f}')
            latencies.append(f'_sum{{route="{route}"}} {counters[_SECONDS]:.6f}')
            latencies.append(f'_count{{route="{route}"}} {below[-1]:.0f}')
        age = max(0.0, time.time() - reloader.modified)
        families = (
            ("requests_total", "counter", "Requests answered.", counts),
            ("request_duration_seconds", "histogram", "Time taken to answer.", latencies),
            ("model_age_seconds", "gauge", "Time since the model was written.", [f" {age:.3f}"]),
            ("model_version", "gauge", "Models loaded since the start.", [f" {reloader.version}"]),
            ("model_stale", "gauge", "1 while the file is unusable.", [f" {reloader.stale:d}"]),
        )
        return "".join(line for family in families for line in _lines(*family))


def _lines(name: str, kind: str, description: str, samples: list[str]) -> Iterator[str]:
    yield f"# HELP penchant_{name} {description}\n# TYPE penchant_{name} {kind}\n"
    yield from (f"penchant_{name}{sample}\n" for sample in samples)
