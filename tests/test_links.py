"""The manual's links lead somewhere, and its generated page is current."""

import re
import runpy

from tests.manual import ROOT


def test_pages_that_the_code_names_exist():
    named = {name for file in ROOT.glob("fmrun/**/*.py") for name in re.findall(r"docs/[\w-]+\.md", file.read_text())}
    assert named and all((ROOT / name).exists() for name in named)


def test_the_settings_page_is_current():
    generator = runpy.run_path(str(ROOT / "docs/generate.py"))
    assert generator["PAGE"].read_text() == generator["page"](), "Run: python docs/generate.py"
