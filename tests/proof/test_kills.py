"""Telling a killed check from a failed one, under the real programs that hide the difference."""

import subprocess

import pytest

from supervisor_kernel.proof.kills import shows_a_kill

# Each ends in the same exit code whether its test is killed or fails. END stands for what the test does.
PROJECTS = {
    "make": ({"Makefile": "test:\n\tEND\n"}, "kill -KILL $$$$", "exit 1"),
    "make --keep-going": ({"Makefile": "test:\n\tsh -c 'END' && true\n"}, "kill -KILL $$$$", "exit 1"),
    "node --test --test-reporter=tap": ({"a.test.js": "END"}, "process.kill(process.pid, 'SIGKILL')", "throw 1"),
    "cargo test --offline": (
        {
            "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n',
            "src/lib.rs": "#[test]\nfn ends() { END; }\n",
        },
        'std::process::Command::new("sh").args(["-c", "kill -KILL $PPID"]).status().unwrap()',
        "panic!()",
    ),
}


@pytest.mark.parametrize("is_killed", [True, False])
@pytest.mark.parametrize("command", PROJECTS)
def test_a_kill_is_told_from_a_failure(tmp_path, command, is_killed):
    files, kill, failure = PROJECTS[command]
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text.replace("END", kill if is_killed else failure))

    ran = subprocess.run(f"LC_ALL=C {command} 2>&1", shell=True, cwd=tmp_path, capture_output=True, text=True)

    assert 0 < ran.returncode < 128, ran.stdout
    assert shows_a_kill(ran.returncode, ran.stdout) == is_killed, ran.stdout


@pytest.mark.parametrize(
    ("exit_code", "output", "expected"),
    [
        (1, "signal: killed\nFAIL\texample/a\t3.1s", True),
        (1, "A jest worker process (pid=7) was terminated by another process: signal=SIGKILL, exitCode=null.", True),
        (1, "error: Recipe `test` was terminated on line 3 by signal 9", True),
        (2, "make: *** [test] Killed: 9", True),
        (1, "/usr/lib/go/pkg/tool/linux_amd64/link: signal: killed\nFAIL\texample/a [build failed]", True),
        (247, "", True),
        # Checks that stop their own servers, and a step whose end the Makefile ignores.
        (2, "make[1]: *** [Makefile:2: serve] Terminated\nmake: *** [Makefile:4: test] Error 1", False),
        (1, "run.sh: line 4:   812 Terminated   python server.py\nFAILED test_a", False),
        (2, "make: [Makefile:2: serve] Error 137 (ignored)\nmake: *** [Makefile:5: test] Error 1", False),
        (0, "make: *** [Makefile:2: test] Killed", False),
    ],
)
def test_what_other_programs_say(exit_code, output, expected):
    assert shows_a_kill(exit_code, output) == expected
