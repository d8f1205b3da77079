import importlib
import re
import shlex
from pathlib import Path

import pytest

from scenarios.reference import reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
STEPS = re.compile(r"```python\n(.*?)```|^    (?:uv run )?fewphoton ([^\n#]*)", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_commands_and_code_run_in_order_and_its_links_lead_somewhere(page, fewphoton):
    text = page.read_text("utf-8")
    for code, command in STEPS.findall(text):
        if code:
            exec(code, {})
        elif not re.search(r"\b[A-Z]{3}", command):  # capitals stand for the reader's own files
            fewphoton(*shlex.split(command))
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
        ]


def test_the_scenario_reference_is_current():
    assert (ROOT / "docs/scenarios.md").read_text("utf-8") == reference()


def test_the_public_api_is_the_listed_one():
    listing = (ROOT / "docs/architecture.md").read_text("utf-8").partition("## The public API")[2]
    rows = [re.findall(r"`(\w+)`", line) for line in listing.splitlines() if line.startswith("| `")]
    assert len(rows) == 4
    for package, *names in rows:
        assert sorted(names) == sorted(importlib.import_module(package).__all__)
