"""A report as text, Markdown and one HTML file. An agent's words stay text in each."""

import re
from html import escape
from pathlib import Path
from string import Template

import click

from supervisor_clients.display.next_steps import on_state_file
from supervisor_clients.display.output import say
from supervisor_clients.reports.outline import Entry, Outline, Section
from supervisor_proto.runtime.text import one_line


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
                rows = [("says", one_line(entry.claim, 90)), *(("note", flag) for flag in entry.flags)]
            else:
                say(f"  {entry.status}: {entry.reason}")
                rows = [("says", entry.claim), ("check", entry.check), ("tests", entry.tests)]
                rows += [("diff", entry.diff), ("spent", entry.spend)]
                rows += [("set-up", entry.output.replace("\n", "\n" + " " * 11))]
                rows += [*(("note", flag) for flag in entry.flags), ("next", entry.next)]
            for label, value in rows:
                if value:
                    say(f"    {label:<7}", nl=False, dim=True)
                    say(value, fg={"note": "yellow", "next": "cyan"}.get(label))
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
            command = entry.next and "`{}`".format(entry.next.replace("|", "\\|").replace("`", "'"))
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
    return re.sub(r"[\\`*_\[\]<>|&~$@#]|(?<=\w):(?=//)", lambda match: "\\" + match[0], text)


def _html_section(section: Section) -> str:
    head = "<tr><th>Job</th><th>The agent says</th><th>The supervisor saw</th><th>Spent</th></tr>"
    rows = "\n".join(_html_row(entry, section.is_brief) for entry in section.entries)
    return f'<section class="{section.tone}"><h2>{section.title}</h2><table>{head}\n{rows}</table></section>'


def _html_row(entry: Entry, is_brief: bool) -> str:
    saw = [f"<p>{escape(entry.reason)}</p>"] if not (is_brief and entry.check) else []
    saw += [f'<p class="fact">{escape(" · ".join(filter(None, [entry.check, entry.tests, entry.diff])))}</p>']
    saw += [f'<p class="flag">{escape(flag)}</p>' for flag in entry.flags]
    saw += [f"<pre>{escape(entry.output)}</pre>"] if entry.output else []
    saw += [f"<code>{escape(entry.next)}</code>"] if entry.next else []
    return (
        f'<tr><td><b>{escape(entry.name)}</b> <span class="status">{escape(entry.status)}</span></td>'
        f'<td class="claim">{escape(entry.claim)}</td><td>{"".join(saw)}</td>'
        f'<td class="fact">{escape(entry.spend)}</td></tr>'
    )
