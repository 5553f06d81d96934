"""The links of the manual, and those that lead to it."""

import re

import pytest

from tests.support.docs import ROOT, prose

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", prose(page.read_text(encoding="utf-8")))
    return [target for target in targets if "://" not in target]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_its_heading(page):
    broken = []
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_readme_leads_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links(PAGES[0])}
    assert not set(PAGES[1:]) - linked


def test_the_source_points_to_pages_that_exist():
    source = "".join(file.read_text(encoding="utf-8") for file in (ROOT / "superqode_opt").rglob("*.py"))
    pages = re.findall(r"docs/[\w-]+\.md", source)
    assert pages
    assert [page for page in pages if not (ROOT / page).exists()] == []
