"""agent-supervisor completion"""

import click
from click.shell_completion import get_completion_class

_PROGRAMS = ("agent-supervisor", "switchboard", "paper-trader")


@click.command("completion", epilog='Example: eval "$(agent-supervisor completion bash)"')
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete commands, flags, sessions and ids.

    \b
    bash, in ~/.bashrc:  eval "$(agent-supervisor completion bash)"
    zsh, in ~/.zshrc:    eval "$(agent-supervisor completion zsh)"
    fish, once:          agent-supervisor completion fish > ~/.config/fish/conf.d/agent-supervisor.fish
    """
    completion = get_completion_class(shell)
    assert completion
    for program in _PROGRAMS:
        variable = f"_{program.replace('-', '_').upper()}_COMPLETE"
        click.echo(completion(context.find_root().command, {}, program, variable).source())
