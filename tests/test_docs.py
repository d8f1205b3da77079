import re
from pathlib import Path

import pytest

import scenarios
from scenarios.reference import reference

ROOT = Path(__file__).parents[1]
SNIPPETS = [
    pytest.param(code, id=page.name)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for code in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
]


@pytest.mark.parametrize("code", SNIPPETS)
def test_the_docs_code_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scenarios.simulate("single-pixel", "m.h5")
    exec(code, {})


def test_the_scenario_reference_is_current():
    assert (ROOT / "docs/scenarios.md").read_text("utf-8") == reference()
