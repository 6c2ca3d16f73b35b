"""The code that users read runs: the README, the manual and the examples."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [page for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")] if "```python" in page.read_text("utf-8")]

pytestmark = pytest.mark.filterwarnings("ignore::fhat.FhatWarning")


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_a_page_runs_and_has_its_figures(page):
    for path, figure in runpy.run_path(str(ROOT / "docs" / "figures.py"))["run"](page).items():
        assert path.exists()
        assert figure.axes


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_an_example_runs_and_reports(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out
