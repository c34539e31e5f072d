"""Each link in the manual leads to a file and a heading, and so does each mention of a page in the source."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    if not (anchor and target.is_file()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", prose(target), re.M)
    return anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def links(page):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))


def test_the_links_of_each_page():
    assert [(page.name, link) for page in PAGES for link in links(page) if not leads_somewhere(page, link)] == []


def test_the_readme_links_to_each_page():
    readme = ROOT / "README.md"
    assert {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} <= set(links(readme))


def test_the_pages_that_the_source_names():
    folders = ("sdfgtool", "transforms", "backends", "benchmarks", "examples")
    named = [
        (file.name, link)
        for folder in folders
        for file in (ROOT / folder).rglob("*.py")
        for link in re.findall(r"\bdocs/[\w-]+\.md(?:#[\w-]+)?", file.read_text())
    ]
    assert named
    assert [(name, link) for name, link in named if not leads_somewhere(ROOT / "README.md", link)] == []
