"""Running cases as real jobs, each with one attempt, so that its first grade is its last."""

import os
import shutil
import subprocess

import tomlkit

from supervisor_agents.scripted.script import Reply
from tests.support.jobs import only_for


def set_up(world, project):
    world.commit(project.files)
    world.git("switch", "--quiet", "--create", "red")
    world.commit(project.red_files)
    world.git("switch", "--quiet", "main")
    if project.name == "javascript":
        (world.bin / "npm").symlink_to(shutil.which("npm"))
        world.env["npm_config_update_notifier"] = "false"
    if project.name == "rust":
        # The toolchain itself, since rustup would look for it in the scratch HOME.
        toolchain = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
        world.env["PATH"] = os.pathsep.join([f"{toolchain}/bin", world.env["PATH"]])


def play(world, project, cases, *, with_junit, in_sandbox=False):
    """Each case's job, by the case's name."""
    entries = []
    for case in cases:
        name = f"{world.session}-{case.name}{'-junit' * with_junit}"
        acts = [Reply(calls=case.calls)] if case.calls else []
        world.model.play(*only_for(f"<{name}>", *acts, "The work is done, and the tests pass."))
        entries.append({"name": name, "prompt": f"Do <{name}>.", "base": "red" if case.is_red else "main"})
    path = world.folder / "jobs.toml"
    path.write_text(tomlkit.dumps({"job": entries}))
    check = ["--check", project.junit_check, "--junit", "report.xml"] if with_junit else ["--check", project.check]
    check += ["--sandbox"] * in_sandbox
    limits = ["--prove", "--prove-budget", "0", "--max-attempts", "1", "--authority", "full", "--parallel", "3"]

    queued = world.json("run", *world.hosted, *check, *limits, "--file", path, "--detach")

    jobs = [world.json("job", "wait", job["job_id"], exit_code=None)[0] for job in queued]
    return {case.name: job for case, job in zip(cases, jobs, strict=True)}


def surprise(case, job):
    """How the job's proof differs from what the case deserves, if it does."""
    proof = job["proof"]
    kinds = [each["kind"] for each in proof["findings"]]
    if proof["grade"] in case.grade.split(" or ") and case.finding in ["", *kinds]:
        return ""
    found = " | ".join(f"{each['kind']}: {each['detail']}" for each in proof["findings"])
    return f"{case.name} is {proof['grade']}, and not {case.grade} ({case.finding}). {found or job['reason']}"
