"""Every example in the README and the docs runs, and so does every notebook, at a small size."""

import functools
import json
import re
from pathlib import Path

import matplotlib
import pytest

import jaxesn as jx

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
PAGES = [
    p
    for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in p.read_text("utf-8")
]
SHORTER = {
    "autofit": {"trials": 8, "size": 100},
    "verify": {"steps": 2000},
    "tune": {"steps": 2},
    "finetune": {"steps": 2},
}


def shortened(function, limit, *arguments, **options):
    options |= limit
    if "reservoir" in options:  # it has a size of its own
        options.pop("size", None)
    return function(*arguments, **options)


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(path, cells):
        names = {}
        for number, cell in enumerate(cells):
            exec(compile(cell, f"{path.name}, block {number + 1}", "exec"), names)

    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    yield run
    pytest.importorskip("matplotlib.pyplot").close("all")


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.stem)
def test_examples(path, run, monkeypatch):
    for name, limit in SHORTER.items():
        function = getattr(jx, name)
        monkeypatch.setattr(jx, name, functools.partial(shortened, function, limit))
    run(path, re.findall(r"```python\n(.*?)```", path.read_text("utf-8"), re.DOTALL))


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks(path, run):
    cells = json.loads(path.read_text("utf-8"))["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    assert "SMALL = False" in code[0]
    assert path.stat().st_size < 2**20
    run(path, [cell.replace("SMALL = False", "SMALL = True") for cell in code])
