"""A job can be mended, and a queue handled as one."""

from supervisor_agents.scripted.script import Reply
from tests.support.jobs import CHECK, FILES, FIX, LIE, jobs_file, only_for, statuses
from tests.support.world import calling, tool_results


def writing(name, path, content):
    return only_for(f"<{name}>", calling("write_file", path=path, content=content), "It is written.")


def test_a_failed_set_up_and_a_mistyped_check_are_mended_without_losing_the_work(jobs):
    world = jobs.world
    job = jobs.run(
        "--setup", "seq 30; echo no such package; echo see the log; false", check="pyton test_add.py", exit_code=1
    )
    assert "25\n" in world.run("job", "show", job["name"]).stdout and "no such package" in job["reason"]
    world.model.play(FIX, "Fixed.")
    jobs.verb("resume", job, "--setup", "true", "--max-attempts", "1")
    assert jobs.settled(job)["status"] == "over_budget"

    assert "`| tail`" in world.run("job", "resume", job["name"], "--check", f"{CHECK} | tail").stderr

    mended = jobs.settled(job)
    assert (mended["status"], mended["attempts"], len(world.model.requests)) == ("verified", 1, 2)
    assert (mended["check"]["changed_from"], mended["check"]["passed_before"]) == ("pyton test_add.py", None)
    assert [each["setting"] for each in mended["amendments"]] == ["setup", "check"]
    assert "check was changed" in mended["reason"]


def test_more_authority_reaches_the_next_attempt(jobs):
    model, fix = jobs.world.model, calling("terminal", command="sed -i s/-/+/ add.py")
    model.play(*(calling("terminal", command=f"make step{number}") for number in range(25)), LIE, fix, "Fixed.")
    job = jobs.run("--max-attempts", "1", exit_code=1)
    assert jobs.world.run("job", "show", job["name"]).stdout.count("refused `make step") == 25

    jobs.verb("resume", job, "--authority", "full")

    assert jobs.settled(job)["status"] == "verified" and "exit code 0" in tool_results(model.requests[-1])[-1]
    assert "You may run any command" in model.requests[-1].text


def test_a_protected_path_is_sent_back_once(jobs):
    model, gut = jobs.world.model, calling("write_file", path="test_add.py", content="")
    model.play(gut, LIE, calling("write_file", path="test_add.py", content=FILES["test_add.py"]), FIX, "Undone.")
    model.play(gut, LIE, LIE)

    undone, kept = jobs.run("--protect", "test_*"), jobs.run("--protect", "test_*", exit_code=1)

    assert (undone["status"], undone["git"]["changed"]) == ("verified", ["add.py"])
    assert (kept["status"], kept["attempts"]) == ("failed", 2) and "test_add.py" in kept["reason"]
    jobs.verb("resume", kept, "--protect", "")
    assert jobs.settled(kept)["status"] == "verified"


def test_an_agent_that_stops_in_a_rebase_is_sent_back_to_finish(jobs):
    world = jobs.world
    git = "git -c user.name=A -c user.email=a@example.invalid -c core.editor=true"
    begin = calling("terminal", command=f"echo mine > notes.txt; {git} commit -qam Mine; {git} rebase main")
    finish = calling("terminal", command=f"echo both > notes.txt; git add notes.txt; {git} rebase --continue")
    world.model.play(begin.model_copy(update={"hold": True}), "Done.", finish, "It is finished.")
    job = jobs.run("--detach", "--authority", "full", check="true")
    world.model.wait_for_requests(1)
    world.commit({"notes.txt": "theirs\n", "other.txt": "theirs\n"})

    world.model.release()

    done = jobs.settled(job)
    assert (done["status"], done["attempts"], done["git"]["changed"]) == ("verified", 2, ["notes.txt"])
    assert "`git rebase` is half done" in world.model.requests[2].text


def test_merge_all_goes_on_past_a_conflict_and_force_is_recorded(own_jobs):
    world = own_jobs.world
    world.model.play(*writing("one", "x", "1"), *writing("clash", "x", "2"), *writing("child", "y", "3"))
    world.model.play(*writing("two", "z", "4"), *writing("broken", "w", "5"), *only_for("<idle>", "It is done."))
    entries = [("child", 'after = "clash"'), ("one", ""), ("clash", ""), ("idle", ""), ("two", "")]
    entries = [(name, f'check = "true"\n{more}') for name, more in entries] + [("broken", "max-attempts = 1")]
    world.run("run", "--file", jobs_file(world, *entries), exit_code=1)

    merged = world.run("job", "merge", "--all", exit_code=1).stdout

    assert [line.partition(":")[0] for line in merged.splitlines()[:-1]] == ["one", "clash", "child", "idle", "two"]
    assert "`agent-supervisor job rebase clash`" in merged and "idle: It changed nothing" in merged
    assert [name for name, status in statuses(world).items() if status == "merged"] == ["one", "two"]
    assert "--force" in world.refusal("job", "merge", "broken")
    forced = world.json("job", "merge", "broken", "--force")
    assert forced["forced"] and "over budget" in forced["reason"] and (world.root / "w").exists()
    assert world.json("job", "clean")["removed"] == ["one", "idle", "two", "broken"]


def test_a_kernel_kill_is_one_item_and_cancel_all_starts_nothing(own_jobs):
    world, names = own_jobs.world, [f"job{number}" for number in range(30)]
    world.model.play(Reply(hold=True, repeat=True))
    world.run("run", "--file", jobs_file(world, *((name, "") for name in names)), "--parallel", "1", "--detach")
    world.model.wait_for_requests(1)
    world.kill("kernel")

    (item,) = world.json("inbox")
    assert len(item["jobs"]) == 30 and item["next"].endswith("job resume --all")
    world.run("inbox", "ack", "job1", "job2")
    assert len(world.json("inbox")[0]["jobs"]) == 28
    world.run("job", "resume", "--all")
    world.model.wait_for_requests(2)
    assert [job["status"] for job in world.json("job", "cancel", "job5", "job6")] == ["cancelled"] * 2

    assert len(world.json("job", "cancel", "--all")) == 28

    assert set(statuses(world).values()) == {"cancelled"} and len(world.model.requests) == 2
    assert len(list(world.state.with_name("worktrees").iterdir())) == 1


def test_a_printed_command_acts_on_its_own_job_when_two_share_a_name(own_jobs):
    world = own_jobs.world
    world.model.play(*writing("first", "first", "1"), *writing("second", "second", "2"))
    first, second = (
        own_jobs.run("--name", "lint", prompt=f"<{name}>", check=f"cat {name}") for name in ("first", "second")
    )
    assert len(world.json("job", "clean")["kept"]) == 2

    world.run(*own_jobs.verb("show", first)["next"].split()[1:])

    assert [own_jobs.verb("show", job)["status"] for job in (first, second)] == ["merged", "verified"]
