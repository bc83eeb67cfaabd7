"""What the manual points to is there."""

import re

from manual import PAGES
from support import ROOT


def test_every_link_leads_to_a_file_and_a_heading():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (name or page.name)
            assert target.exists(), f"{page.name}: {name}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in anchors, f"{page.name}: {name}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if page.name not in PAGES[0].read_text()] == []


def test_each_message_in_troubleshooting_is_the_programs(build_dir):
    page = (ROOT / "docs/troubleshooting.md").read_text()
    messages, program = re.findall(r"^\| `(.*?)`", page, re.M), (build_dir / "howdah").read_bytes()
    assert messages and [text for text in messages if text.encode() not in program] == []
