"""python -m benchmarks [SUITE ...] --data FOLDER [--libmf LIBRARY] [--libpmf PROGRAM] ..."""

import argparse
import pkgutil
import warnings
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Bench
from penchant import PenchantWarning

FOUND = pkgutil.iter_modules([str(Path(__file__).parent)])
SUITES = [module.name for module in FOUND if module.name not in ("__main__", "harness", "peers")]


def main() -> None:
    parser = argparse.ArgumentParser(description="Print each suite's figures as a Markdown table.")
    choices = f"any of {', '.join(SUITES)}, or a part as in cluster:default_time; all by default"
    parser.add_argument("suites", nargs="*", help=choices)
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets")
    parser.add_argument("--libmf", type=Path, help="LIBMF, built as a shared library")
    parser.add_argument("--libpmf", type=Path, help="LIBPMF's omp-pmf-train")
    parser.add_argument("--notebook", type=Path, help="the teaching notebook with the class MF")
    parser.add_argument("--earlier", type=Path, help="the src folder of an earlier penchant")
    parser.add_argument("--rectools", type=Path, help="the python of an environment with RecTools")
    options = vars(parser.parse_args())
    warnings.simplefilter("ignore", PenchantWarning)  # test sets hold ids that training lacks
    suites, bench = options.pop("suites"), Bench(**options)
    for name in suites or SUITES:
        print(f"\n### {name}\n\n| what | penchant | peer |\n|---|---|---|", flush=True)
        suite, _, function = name.partition(":")
        for row in getattr(import_module(f"benchmarks.{suite}"), function or "run")(bench):
            print(f"| {row.what} | {row.ours} | {row.peer} |", flush=True)


if __name__ == "__main__":
    main()
