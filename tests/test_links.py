"""The manual's links lead somewhere, and its generated page is current."""

import re
import runpy

from tests.manual import PAGES, ROOT


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_and_pictures_exist():
    broken, linked = [], set()
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose(page)):
            name, _, anchor = link.partition("#")
            target = (page.parent / name).resolve() if name else page
            linked.add(target)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken, "\n".join(broken)
    assert {*ROOT.glob("docs/*.md"), *ROOT.glob("docs/images/*")} <= linked


def test_pages_that_the_code_names_exist():
    named = {name for file in ROOT.glob("fmrun/**/*.py") for name in re.findall(r"docs/[\w-]+\.md", file.read_text())}
    assert named and all((ROOT / name).exists() for name in named)


def test_the_settings_page_is_current():
    generator = runpy.run_path(str(ROOT / "docs/generate.py"))
    assert generator["PAGE"].read_text() == generator["page"](), "Run: python docs/generate.py"
