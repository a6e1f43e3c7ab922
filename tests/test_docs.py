"""The manual's code samples, the docstrings' examples and the example scripts all run."""

import doctest
import re
import runpy
import sys
from pathlib import Path

import matplotlib
import pytest

import sklearn_hybrid

ROOT = Path(__file__).parents[1]
SAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
TEXTS = {p: p.read_text(encoding="utf-8") for p in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
PAGES = sorted(page for page, text in TEXTS.items() if SAMPLE.search(text))
SCRIPTS = sorted(ROOT.glob("examples/*.py"))
DOCUMENTED = [n for n in sklearn_hybrid.__all__ if ">>>" in getattr(sklearn_hybrid, n).__doc__]


@pytest.fixture(autouse=True)
def as_a_new_user(tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SKLEARN_HYBRID_DATA", raising=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_samples_of_a_page_run_in_order(page):
    names = {"__name__": "__main__"}
    for sample in SAMPLE.finditer(TEXTS[page]):
        lead = "\n" * TEXTS[page].count("\n", 0, sample.start(1))
        exec(compile(lead + sample[1], page, "exec"), names)
    assert any(getattr(v, "__module__", "").startswith("sklearn_hybrid") for v in names.values())


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_an_example_prints_or_draws(script, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script)])
    monkeypatch.syspath_prepend(script.parent)
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out or list(tmp_path.glob("*.png"))


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_example_of_a_docstring(name):
    text = getattr(sklearn_hybrid, name).__doc__
    test = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed
