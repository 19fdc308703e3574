"""What the default fit chose for its lists, and how that scored on its hold-out."""

from collections.abc import Iterator
from dataclasses import dataclass

from penchant.data.report import counted

_AIMS = {
    "time": "what happens next in time",
    "latest": "each user's next step",
    "random": "events left out at random",
    "user": "events left out at random",
}


@dataclass(frozen=True)
class RankerChoice:
    """The figures are NDCG@10. With no `examples`, the data was too small to learn from."""

    by: str
    examples: int = 0
    learned: float = 0.0
    fixed_sum: float = 0.0
    baseline: float = 0.0
    baseline_name: str = ""
    dropped: str = ""
    """The names of the scorers that did not pay."""

    def lines(self, scorers: list[str], is_learned: bool) -> Iterator[str]:
        """The choice in words, for a ranker with these scorers."""
        names = ", ".join(scorers)
        if not self.examples:
            yield f"Lists use a fixed sum of {names}: the data is too small to learn a ranker from."
            return
        if is_learned:
            yield f"Lists predict {_AIMS[self.by]}, by a learned combination of {names}."
        else:
            aim = _AIMS[self.by]
            yield f"Lists use a fixed sum of {names}: a learned ranker was no better on {aim}."
        if self.dropped:
            yield f"Left out, as they add nothing on this data: {self.dropped}."
        yield (
            f"NDCG@10 on {counted(self.examples, 'held-out list')}: learned {self.learned:.3f}, "
            f"fixed sum {self.fixed_sum:.3f}, best simple baseline {self.baseline:.3f} "
            f"({self.baseline_name})."
        )
        if self.baseline >= (self.learned if is_learned else self.fixed_sum):
            yield f"The model did not beat {self.baseline_name} there."
