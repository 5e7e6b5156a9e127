"""python -m benchmarks [NAME ...]: print the rows of these benchmarks, or of all, as a Markdown table."""

import compileall
import importlib
import os
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
NAMES = sorted(path.stem for path in HERE.glob("[!_]*.py") if "\ndef rows(" in path.read_text())


def main(names: list[str]) -> None:
    if unknown := set(names) - set(NAMES):
        sys.exit(f"there is no benchmark {', '.join(sorted(unknown))}: choose from {', '.join(NAMES)}")
    compileall.compile_dir(HERE.parent / "fabricops", quiet=1)
    print("| Work | Measured | Target | Holds |\n|---|---|---|---|", flush=True)
    for name in names or NAMES:
        with tempfile.TemporaryDirectory(prefix="fabricops-bench-") as scratch:
            for row in importlib.import_module(f"benchmarks.{name}").rows(Path(scratch)):
                print(f"| {row.work} | {row.measured} | {row.target} | {'yes' if row.holds else 'no'} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="fabricops-bench-") as inputs:
        os.environ.setdefault("FABRICOPS_BENCH_INPUTS", inputs)
        main(sys.argv[1:])
