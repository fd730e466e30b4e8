import re
from pathlib import Path

from supervisor_proto.runtime import limits

DOCS = Path(__file__).resolve().parents[2] / "docs"


def test_the_manuals_table_gives_the_real_limits():
    rows = re.findall(
        r"\| ([\d,]+) ?(MiB|KiB|)[^|]*\|[^|]*\| `(\w+)` \|\n", (DOCS / "reference" / "limits.md").read_text()
    )

    stated = {name: int(number.replace(",", "")) << {"MiB": 20, "KiB": 10, "": 0}[unit] for number, unit, name in rows}

    assert len(stated) >= 30
    assert stated == {name: getattr(limits, name) for name in stated}


def test_a_prompt_past_its_limit_is_refused_before_anything_starts(world):
    for command in ("chat", "run"):
        assert "over the limit" in world.refusal(command, *world.hosted, "-", stdin=b"x" * (limits.PROMPT_BYTES + 1))
    assert not world.state.exists()


def test_every_link_in_the_manual_leads_somewhere():
    for page in [*DOCS.rglob("*.md"), *DOCS.parent.glob("*.md")]:
        for target, anchor in re.findall(r"\]\(([^):#]*)(?:#([\w-]+))?\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
