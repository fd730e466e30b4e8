"""A report as text, Markdown and one HTML file. An agent's words stay text in each."""

import re
from html import escape
from pathlib import Path
from string import Template

import click

from supervisor_clients.display.next_steps import on_state_file
from supervisor_clients.display.output import say
from supervisor_clients.reports.outline import Entry, Outline, Section

# With no backslash, which in a Markdown table could undo the one that we put before a "|".
_CODE = re.compile(r"(?<!`)`([^`\\\n]+)`(?!`)")
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$@#]|(?<=\w):(?=//)")
_TEXT_MARGIN = " " * 11


def print_text(report: Outline) -> None:
    say(report.title, dim=True)
    say(f"{report.summary} {report.spend}.", bold=True)
    for section in report.sections:
        say(f"\n{section.title} ({len(section.entries)})", fg=section.tone or None, bold=True)
        width = max(len(entry.name) for entry in section.entries)
        for entry in section.entries:
            say(f"  {entry.name:<{width if section.is_brief else 0}}", nl=False, bold=True)
            if section.is_brief:
                figures = "; ".join(filter(None, [entry.tests, entry.diff, entry.spend]))
                say(f"  {entry.status}: {figures or entry.reason}")
                rows = [("says", entry.claim), *(("note", flag) for flag in entry.flags)]
            else:
                say(f"  {entry.status}: {entry.reason}")
                rows = [("says", entry.claim), ("check", entry.check), ("tests", entry.tests)]
                rows += [("diff", entry.diff), ("spent", entry.spend)]
                rows += [("set-up", entry.output), ("asks", entry.asked)]
                rows += [*(("note", flag) for flag in entry.flags), ("next", "\n".join(entry.next))]
            for label, value in rows:
                if value:
                    say(f"    {label:<7}", nl=False, dim=True)
                    say(value.replace("\n", f"\n{_TEXT_MARGIN}"), fg={"note": "yellow", "next": "cyan"}.get(label))
        if section.is_brief and any(entry.can_be_merged for entry in section.entries):
            hint = "Take one with `agent-supervisor job merge NAME`, or all with `agent-supervisor job merge --proven`."
            say(f"  {on_state_file(hint)}", fg="cyan")
    if report.footnote:
        say(f"\n{report.footnote}", dim=True)


def print_markdown(report: Outline) -> None:
    lines = [f"# {report.title}", "", f"**{_plain(report.summary)}** {_plain(report.spend)}."]
    for section in report.sections:
        lines += [
            "",
            f"## {section.title}",
            "",
            "| Job | The agent says | The supervisor saw | Spent | Next |",
            "|---" * 5 + "|",
        ]
        for entry in section.entries:
            saw = " · ".join(map(_plain, filter(None, [entry.reason, entry.check, entry.tests, entry.diff])))
            saw += "".join(f" · **{_plain(flag)}**" for flag in entry.flags)
            saw += f" · Asks: {_plain(entry.asked)}" if entry.asked else ""
            command = " or ".join("`{}`".format(each.replace("|", "\\|").replace("`", "'")) for each in entry.next)
            cells = [f"**{_plain(entry.name)}** {entry.status}", _plain(entry.claim), saw, _plain(entry.spend), command]
            lines.append(f"| {' | '.join(cells)} |")
    lines += ["", _plain(report.footnote)] if report.footnote else []
    say("\n".join(lines))


def print_html(report: Outline) -> None:
    page = Template(Path(__file__).with_name("report.html").read_text(encoding="utf-8"))
    tiles = "".join(
        f'<li class="{section.tone}"><b>{len(section.entries)}</b>{section.title}</li>' for section in report.sections
    )
    text = page.substitute(
        title=escape(report.title),
        summary=escape(f"{report.summary} {report.spend}."),
        tiles=tiles,
        sections="\n".join(map(_html_section, report.sections)) + f'<p class="fact">{escape(report.footnote)}</p>',
    )
    click.echo(text.encode())


def _plain(text: str) -> str:
    """For a table's cell. Code stays code, and nothing else in it is markup."""
    parts = _CODE.split(text)
    parts[::2] = [_MARKUP.sub(lambda match: "\\" + match[0], part) for part in parts[::2]]
    parts[1::2] = ["`{}`".format(part.replace("|", "\\|")) for part in parts[1::2]]
    return "".join(parts).replace("\n", "<br>")


def _html(text: str) -> str:
    """Words of ours, in which a command is in backticks."""
    return _CODE.sub(r"<code>\1</code>", escape(text))


def _html_claim(claim: str) -> str:
    """An agent writes Markdown. Its HTML, links and images stay text."""
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": False, "breaks": True})
    return str(parser.disable(["link", "image", "autolink", "reference", "entity"]).render(claim))


def _html_section(section: Section) -> str:
    head = "<tr><th>Job</th><th>The agent says</th><th>The supervisor saw</th><th>Spent</th></tr>"
    rows = "\n".join(_html_row(entry, section.is_brief) for entry in section.entries)
    return f'<section class="{section.tone}"><h2>{section.title}</h2><table>{head}\n{rows}</table></section>'


def _html_row(entry: Entry, is_brief: bool) -> str:
    saw = [f"<p>{_html(entry.reason)}</p>"] if not (is_brief and entry.check) else []
    saw += [f'<p class="fact">{_html(" · ".join(filter(None, [entry.check, entry.tests, entry.diff])))}</p>']
    saw += [f'<p class="flag">{_html(flag)}</p>' for flag in entry.flags]
    saw += [f"<pre>{escape(text)}</pre>" for text in (entry.output, entry.asked) if text]
    saw += [f'<code class="next">{escape(command)}</code>' for command in entry.next]
    return (
        f'<tr><td><b>{escape(entry.name)}</b> <span class="status">{escape(entry.status)}</span></td>'
        f'<td class="claim">{_html_claim(entry.claim)}</td><td>{"".join(saw)}</td>'
        f'<td class="fact">{escape(entry.spend)}</td></tr>'
    )
