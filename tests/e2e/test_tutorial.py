"""The tutorial's commands do what it says."""

import re
import shutil
import subprocess
from pathlib import Path

from supervisor_agents.scripted.script import Reply
from tests.support import real_agents
from tests.support.jobs import only_for
from tests.support.web import Server
from tests.support.world import PATIENCE_S, calling

TOP = Path(__file__).parents[2]
FIX = (
    """sed -i 's/price)$/price, 0)/' shop.js; echo 'test("empty", () => assert.equal(total([]), 0))' >> shop.test.js"""
)


def test_the_tutorial_runs_as_it_is_written(world):
    real_agents.claude(world)
    (world.bin / "npm").symlink_to(shutil.which("npm"))
    (world.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    # Started here so that it ends with the test. `review` would start one that stays.
    world.env |= Server(world).start().env
    world.model.play(
        Reply(when="only tests the connection", text="ready"),
        *only_for("Say how to run", calling("Bash", command="echo 'Run npm test.' >> README.md"), "Said how."),
        *only_for("Make it return 0", calling("Bash", command=FIX), "An empty basket now totals 0."),
        *only_for("a short README", calling("Bash", command="echo '# Shop' > README.md")),
        Reply(text="Wrote the README.", repeat=True),
    )
    commands = re.findall(r"```sh\n(.*?)```", (TOP / "docs" / "tutorial.md").read_text(), re.DOTALL)

    done = subprocess.run(
        ["bash", "-ec", "".join(commands)],
        cwd=world.folder,
        env=world.env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE_S,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"Proven \(1\)\s+empty-basket", done.stdout) and re.search(r"\(1\)\s+readme", done.stdout)
    shop = world.folder / "shop"
    assert (shop / "README.md").read_text() == "# Shop\nRun npm test.\n" and "price, 0" in (
        shop / "shop.js"
    ).read_text()
    assert world.git("-C", shop, "rev-list", "--count", "--all") == "3\n"
