"""Run the benchmarks, and write their tables into docs/benchmarks.md.

Each section's result is kept in a folder, so a stopped run goes on where it was; empty the folder
to measure afresh. With no names, all sections run but those that need a GPU, or records
that are not given.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
ENVIRONMENT = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ}
SECTIONS = {
    "speed": "speed",
    "features": "features",
    "sweeps": "sweeps",
    "exponents": "exponents",
    "boxes": "boxes",
    "calls": "calls",
    "commands": "commands",
    "lengths": "lengths",
    "memory": "memory",
    "window": "window",
    "spread": "spread",
    "unscreened": "spread --cases filter --unscreened",
    "lorenz": "lorenz",
    "lorenz-large": "lorenz --size 1000 --seen xyz",
    "lorenz-exponents": "lorenz --seen x --aim exponents --parameters all",
    "noise": "noise",
    "contest": "contest",
    "contest-clean": "contest --noise 0",
    "diagnosis": "diagnosis",
    "trust": "trust",
    "laser": "laser",
    "competition": "laser --competition --keys 10",
    "short": "short",
    "observers": "observers",
    "intervals": "intervals",
    "strategies": "strategies --flows lorenz rucklidge",
    "tipping": "tipping",
    "physics": "physics",
    "control": "control",
    "cells": "cells",
    "tasks": "tasks",
    "spatial": "spatial",
    "local": "local",
}
WITH_DATA = {
    "measured": "measured",
    "further": "measured --further --keys 3 1",
    "identification": "identification",
    "ranges": "ranges",
    "records": "records",
    "diagnosed": "diagnosis",
}
WITH_CASES = (
    "noise",
    "contest",
    "contest-clean",
    "measured",
    "further",
    "short",
    "diagnosis",
    "trust",
    "tipping",
)  # kept one by one
ON_A_GPU = {
    "gpu-speed": "speed --peers ORC --sizes 300 2000",
    "gpu-sweeps": "sweeps --peers ORC --settings 125 --many 0",
}
EVERY = SECTIONS | WITH_DATA | ON_A_GPU


def run(sections, results, data):
    results.mkdir(parents=True, exist_ok=True)
    for name in sections:
        if not (path := results / f"{name}.md").exists():
            module, *options = EVERY[name].split()
            if name in WITH_DATA:
                options += ["--data", data]
            if name in WITH_CASES:
                options += ["--results", results / "cases"]
            draft = path.with_suffix(".draft")
            command = [sys.executable, "-m", f"benchmarks.{module}", *options, "--out", draft]
            subprocess.run(command, check=True, env=ENVIRONMENT)
            draft.replace(path)
        write(name, path.read_text("utf-8"))


def write(name, tables):
    block = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    page, found = block.subn(lambda _: f"{tables}\n", PAGE.read_text("utf-8"), count=1)
    if not found:
        sys.exit(f"{PAGE} must hold one block marked <!-- {name} -->.")
    PAGE.write_text(page, "utf-8")


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("sections", nargs="*", help=", ".join(EVERY))
    options.add_argument("--gpu", action="store_true", help="the GPU's tests and sections")
    options.add_argument("--results", type=Path, default=Path("benchmark-results"))
    options.add_argument("--data", type=Path, help="the folder of measured records")
    arguments = options.parse_args()
    if arguments.data is None and set(arguments.sections) & set(WITH_DATA):
        options.error("measured records need --data")
    if unknown := set(arguments.sections) - set(EVERY):
        options.error(f"there is no section {unknown.pop()}")
    if arguments.gpu:
        has_one = (
            "import jax, sys; sys.exit(jax.default_backend() != 'gpu' and 'JAX finds no GPU.')"
        )
        for command in (["-c", has_one], ["-m", "pytest", "-q", "-n", "4", "tests/test_gpu.py"]):
            if code := subprocess.run([sys.executable, *command], env=ENVIRONMENT).returncode:
                sys.exit(code)
    usual = SECTIONS if arguments.data is None else SECTIONS | WITH_DATA
    sections = arguments.sections or (ON_A_GPU if arguments.gpu else usual)
    run(sections, arguments.results, arguments.data)


if __name__ == "__main__":
    main()
