"""Runs the Python examples of each page, in order, as one program."""

import re

import pytest

from tests.support import process

pytestmark = pytest.mark.slow

PAGES = [*process.ROOT.glob("README*.md"), *process.ROOT.glob("docs/*.md")]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", sorted(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples(page, tmp_path):
    code = "\n".join(examples(page))
    (tmp_path / "example.py").write_text(code, encoding="utf-8")
    printed, _ = process.finish(process.start("example.py", cwd=tmp_path))
    assert printed.splitlines() == re.findall(r"# → (.*)", code)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_links():
    for page in [*PAGES, process.ROOT / "CHANGELOG.md"]:
        text = page.read_text(encoding="utf-8")
        for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", text):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {name}#{anchor}"
