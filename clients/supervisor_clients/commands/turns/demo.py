"""agent-supervisor demo"""

import click

from supervisor_clients.demo import scenes
from supervisor_clients.demo.stage import Stage
from supervisor_clients.display.output import say


@click.command("demo", epilog="Example: agent-supervisor demo")
def command() -> None:
    """Watch a turn, a crash and a night's jobs, with no key and no network."""
    say("The model in this demo is scripted. All else is real: the kernel, its services, the shell, Git and SQLite.")
    say("It runs in a temporary folder, which is removed afterwards.")
    with Stage() as stage:
        for number, scene in enumerate(scenes.ALL, start=1):
            say(f"\n{number}. {scene.__doc__}", bold=True)
            scene(stage)
    say("\nNow try a real model, in a project of yours:", bold=True)
    say('  agent-supervisor chat --agent claude "Explain this project."    (or codex, opencode, qwen)')
    say("  agent-supervisor init    (finds your set-up and check, and tries them in a sandbox)")
    say('  agent-supervisor run "Fix the failing test."')
