"""The command that describes a model file."""

import math
from typing import Any

import penchant
from penchant.cli.fit_options import as_options
from penchant.cli.results import Output


def info(model: str, /, *, output: Output = Output()) -> None:
    """Check a model file, and say what it holds.

    Args:
        model: A model file.
    """
    output = output.checked(model)
    fitted = penchant.load(model)
    low, high = (end if math.isfinite(end) else None for end in fitted.bounds)
    last = fitted.curve[-1] if fitted.curve else None
    facts: dict[str, Any] = {
        "kind": fitted.kind,
        "users": len(fitted.users),
        "items": len(fitted.items),
        "observations": fitted.observations,
        "predicts": fitted.predicts,
        "titles": fitted.titles is not None,
        "rank": fitted.item_factors.shape[1],
        "lowest": low if fitted.predicts else None,
        "highest": high if fitted.predicts else None,
        "training_rmse": last and last.training_rmse,
        "validation_rmse": min(
            filter(None, (e.validation_rmse for e in fitted.curve)), default=None
        ),
        "settings": "; ".join(
            as_options(used).removeprefix("--solver ") for used in fitted.settings
        ),
        "report": " ".join(fitted.report),
    }
    output.write_record(facts)
