"""`job pr`, `run --pr` and `job sync` when things go wrong, against a scripted forge with a real repository."""

import json
import signal

from supervisor_proto.runtime.system import crash_points
from tests.support.jobs import CHECK, FIX, FIXED, only_for
from tests.support.scripted_forge import TOKEN, VARIABLE, Fault, ScriptedForge
from tests.support.world import KEY, calling, eventually

SAID = "Summary: Make add() add"


def writing(path, content):
    return calling("write_file", path=path, content=content)


def forge_effects(world, job):
    listed = world.json("effect", "list", "--session", job["session"])
    return [(each["tool"], each["status"]) for each in listed if each["tool"] not in ("check", "write_file")]


def commit_as_teammate(forge, branch, files):
    """In the user's checkout, which is then put back."""
    world = forge.world
    world.git("fetch", "--quiet", forge.repository, branch)
    world.git("switch", "--quiet", "--detach", "FETCH_HEAD")
    world.commit(files)
    world.git("push", "--quiet", forge.repository, f"HEAD:refs/heads/{branch}")
    world.git("switch", "--quiet", "main")
    return forge.tip(branch)


def test_a_lost_reply_or_a_crash_is_settled_by_asking_the_forge(own_jobs):
    world = own_jobs.world
    forge = world.cleanup.enter_context(ScriptedForge(world, "gitea"))
    world.run("kernel", "start", env={crash_points.VARIABLE: "after_forge_open_pull_request"})
    prompt = "Fix add, for the customer who must not be named."
    world.model.play(FIX, f"{SAID}\n\nAs asked: {prompt} The key is {KEY}.")
    job = own_jobs.run(prompt=prompt)
    forge.faults += [Fault("POST .*git-receive-pack"), Fault("POST .*/statuses/")]

    opened = own_jobs.verb("pr", job)
    own_jobs.verb("pr", job)

    assert forge_effects(world, job) == [
        ("push", "resolved_applied"),
        ("open_pull_request", "resolved_applied"),
        ("set_commit_status", "resolved_applied"),
    ]
    assert (forge.pushes, len(forge.changes())) == (1, 2)
    assert opened["pull_request"]["commit"] == forge.tip(job["branch"])
    assert forge.git("for-each-ref", "--format=%(refname:short)").split() == [job["branch"], "main"]
    published = forge.pulls[0]["body"] + forge.git("log", job["branch"])
    assert "As asked" in published and "customer" not in published and KEY not in published
    assert world.json("inbox") == []


def test_a_forge_that_is_down_delays_a_pull_request_and_fails_nothing(forge, jobs):
    world = jobs.world
    outage = Fault("", status=503, times=1000)
    forge.faults.append(outage)
    world.model.play(FIX, SAID)

    job = jobs.run("--pr")

    assert (job["status"], job["pull_request"], jobs.inbox(job)) == ("verified", None, [])
    assert "answered 503" in job["publish_problem"]
    assert jobs.verb("sync", job)[0]["sync"]["outcome"] == "delayed"
    outage.times = 0
    eventually(lambda: forge.statuses, "the kernel to try again by itself")
    assert jobs.verb("sync", job)[0]["pull_request"]["draft"]

    forge.faults.append(Fault("", status=429, headers={"Retry-After": "600"}))
    jobs.verb("sync", job)
    asked = len(forge.exchanges)
    assert "rate limit" in jobs.verb("sync", job)[0]["sync"]["detail"]
    assert len(forge.exchanges) == asked
    # The limit is remembered by its URL, which a later test's forge may get.
    world.kill("tool-host")


def test_only_the_jobs_own_checked_work_is_pushed(forge, jobs):
    world = jobs.world
    assert "refused the login" in world.refusal("run", *world.hosted, "--pr", "Fix add.", env={VARIABLE: "wrong-0123"})
    world.model.play("Done.")
    failed = jobs.run("--pr", "--max-attempts", "1", exit_code=1)
    assert "is over budget" in world.refusal("job", "pr", failed["job_id"])
    world.model.play(FIX, SAID)
    unchecked = jobs.run("--pr", check=None)
    assert f"${VARIABLE} is not set" in world.refusal("job", "pr", unchecked["job_id"], env={VARIABLE: ""})
    world.commit({"private.txt": "Not for the forge yet.\n"})
    world.model.play(FIX, writing("settings.txt", f"token = {TOKEN}\n"), SAID)

    job = jobs.run("--pr")

    (item,) = jobs.inbox(job)
    assert "1 commit that origin lacks" in item["detail"] and item["next"].endswith(f"job pr {job['name']}")
    world.git("push", "--quiet", forge.repository, "main")
    (world.folder / job["worktree"] / "settings.txt").write_text(f"\0token = {TOKEN}\n")
    jobs.verb("prove", job)
    assert f"holds the value of ${VARIABLE}" in world.refusal("job", "pr", job["job_id"])
    assert (forge.pushes, forge.pulls) == (0, [])


def test_a_teammates_commits_are_never_pushed_over_and_later_work_is_never_cleaned_away(forge, jobs):
    world, model = jobs.world, jobs.world.model
    model.play(FIX, SAID)
    job = jobs.run("--pr", "--protect", "notes.txt")
    branch = job["branch"]
    theirs = commit_as_teammate(forge, branch, {"add.py": f"{FIXED}# Theirs.\n", "notes.txt": "Theirs too.\n"})
    assert "is up to date" in world.run("job", "pr", job["job_id"], "--draft").stdout
    model.play(writing("add.py", f"{FIXED}# Ours.\n"), "Summary: Add a remark")
    jobs.verb("reply", job, "Add a remark.")

    assert "someone else's commits" in jobs.settled(job)["publish_problem"]
    assert forge.tip(branch) == theirs

    model.play(*only_for("Resolve the conflicts", writing("add.py", f"{FIXED}# Theirs.\n# Ours.\n"), "Resolved."))
    (synced,) = jobs.verb("sync", job)
    assert (synced["status"], synced["publish_problem"], jobs.inbox(job)) == ("verified", None, [])
    assert forge.git("rev-parse", f"{branch}^") == theirs
    assert forge.git("show", f"{branch}:add.py").endswith("# Theirs.\n# Ours.")
    assert forge.git("show", f"{branch}:notes.txt") == "Theirs too."

    forge.merge(forge.pulls[0])
    model.play(writing("later.py", "LATE = True\n"), "Summary: Add more")
    jobs.verb("reply", job, "Add more.")
    assert "is merged, so nothing was pushed" in jobs.settled(job)["publish_problem"]
    world.run("job", "sync", "--detach", exit_code=None)
    assert "latest work may not be in that" in jobs.verb("show", job)["reason"]
    assert "not merged" in world.json("job", "clean")["kept"][job["name"]]
    assert not forge.tip(branch)


def test_a_job_that_comes_after_another_shares_its_commit_and_none_of_its_prompt(forge, jobs):
    world = jobs.world
    world.model.play(FIX, SAID, writing("more.py", "MORE = 1\n"), "Summary: Add more")
    first = jobs.run("--pr", prompt="Fix add. PRIVATE")

    second = jobs.run("--pr", "--after", first["job_id"])

    assert forge.git("rev-parse", f"{second['branch']}^@") == forge.tip(first["branch"])
    assert "PRIVATE" not in forge.git("log", "--all") and first["pull_request"]["url"] in forge.pulls[1]["body"]


def test_a_watch_takes_issues_and_feedback_within_its_budget(own_jobs):
    world, model = own_jobs.world, own_jobs.world.model
    forge = world.cleanup.enter_context(ScriptedForge(world, "gitea"))
    forge.add_issue("From outside", author="stranger")
    assert "add --sandbox" in world.refusal("run", *world.hosted, "--issue", "#1")
    model.play(*only_for("The first", FIX, SAID, writing("more.py", "MORE = 1\n"), "Summary: Add more"))
    forge.add_issue("The first")
    newest = commit_as_teammate(forge, "main", {"theirs.py": "THEIRS = 1\n"})
    flags = [*world.hosted, "--check", CHECK, "--prove-budget", "0", "--label", "agent", "--interval", "0.2"]
    watch = world.start("job", "sync", "--watch", *flags, "--daily-starts", "2", "--json")

    def told():
        lines = watch.stdout.split("\n")[:-1]
        return [(each["name"], each["sync"]["outcome"]) for each in map(json.loads, lines)]

    eventually(lambda: forge.statuses, "the pull request")
    assert forge.git("rev-parse", f"{forge.pulls[0]['branch']}^") == newest
    forge.comment(forge.pulls[0]["number"], "More, please.")
    eventually(lambda: len(forge.statuses) == 2, "the second push")
    forge.add_issue("One too many")
    forge.comment(forge.pulls[0]["number"], "And more.")
    eventually(lambda: ("issue-2-the-first", "held") in told(), "the feedback to be held")
    forge.merge(forge.pulls[0])
    eventually(lambda: ("issue-2-the-first", "merged") in told(), "the merge")
    watch.signal(signal.SIGINT)
    watch.finish(130)

    # A look is delayed if the merge deletes the branch in the middle of it.
    assert [outcome for _, outcome in told() if outcome != "delayed"] == ["queued", "woken", "held", "merged"]
    assert sum(each.text.count("More, please.") for each in model.requests[-1:]) == 1
    assert "The daily budget is $20 and 2 starts" in watch.stderr and "The daily budget is spent" in watch.stderr
    assert watch.stderr.count("needs --sandbox") == 1
    assert [job["status"] for job in world.json("job", "list")] == ["merged"]


def test_a_sandbox_hides_every_forge_login_and_an_outsiders_issue_cannot_leave_it(forge, jobs):
    world = jobs.world
    for name in ("gh/hosts.yml", "glab-cli/config.yml", "tea/config.yml", "git/credentials", "harmless/settings"):
        (world.home / ".config" / name).parent.mkdir(exist_ok=True)
        (world.home / ".config" / name).write_text(f"read from {name}\n")
    (world.home / ".config/agent-supervisor/notify").mkdir()
    (world.home / ".config/agent-supervisor/notify/urls.json").write_text("read from the URLs of messages\n")
    forge.add_issue("From outside", author="stranger")
    look = calling("terminal", command=f"cat {world.home}/.config/*/* {world.home}/.config/*/*/*; env")
    world.model.play(look, FIX, SAID)
    flags = ["--sandbox", "--sandbox-read", world.home / ".config", "--authority", "full", "--check", CHECK, "--pr"]

    job = world.json("run", *world.hosted, *flags, "--issue", "1", env={"GH_TOKEN": "gh-login-0123456789"})

    seen = world.model.requests[1].body["messages"][-1]["content"]
    assert seen.count("read from") == 1 and "read from harmless/settings" in seen
    assert "AGENT_SUPERVISOR_JOB=" in seen and "GH_TOKEN" not in seen and f"{VARIABLE}=" not in seen
    assert "Closes #1" in forge.pulls[0]["body"]
    assert "needs --sandbox" in world.refusal("job", "resume", job["job_id"], "--no-sandbox")


def test_a_notify_command_can_ask_for_the_queues_end(own_jobs):
    world, told = own_jobs.world, own_jobs.world.folder / "told"
    world.run("inbox", "notify", f"TO=https://ntfy.example cat >> {told}", "--queue-end", "--test")
    world.model.play(FIX, SAID)

    own_jobs.run()

    eventually(lambda: told.read_text().count("\n") == 2, "the queue's end")
    items = [json.loads(line) for line in told.read_text().splitlines()]
    assert [(each["kind"], each["title"]) for each in items] == [("test", "This is a test"), ("queue", "1 passes")]


def test_the_target_that_a_teammate_merges_in_is_not_the_jobs_work_and_a_new_grade_reaches_the_forge(forge, jobs):
    world = jobs.world
    world.model.play(FIX, SAID)
    job = jobs.run("--prove-budget", "0")
    branch = jobs.verb("pr", job)["branch"]
    jobs.verb("prove", job)
    assert [each["text"].partition(":")[0] for each in forge.statuses] == ["passes", "proven"]
    target = commit_as_teammate(forge, "main", {"theirs.py": "THEIRS = 1\n"})
    tree = forge.git("merge-tree", "--write-tree", branch, target)
    merge = forge.git("commit-tree", tree, "-p", branch, "-p", target, "-m", "Update the branch")
    forge.git("update-ref", f"refs/heads/{branch}", merge)

    (synced,) = jobs.verb("sync", job)

    assert (synced["git"]["changed"], synced["attempts"]) == (["add.py"], 1)
    assert forge.tip(branch) == merge == forge.statuses[-1]["commit"]

    newer = commit_as_teammate(forge, "main", {"theirs.py": "THEIRS = 2\n"})
    world.git("merge", "--quiet", "--ff-only", newer)
    jobs.verb("rebase", job)
    jobs.settled(job)
    jobs.verb("pr", job)
    assert forge.git("rev-parse", f"{branch}^@").split() == [merge, newer]
    assert forge.git("diff", "--name-only", f"main...{branch}") == "add.py"
    assert forge.git("log", "-1", "--format=%s", branch) == "Update add.py"

    # It is closed, and then reopened and merged.
    def outcomes():
        synced = world.run("job", "sync", "--detach", "--json", exit_code=None).json
        return [each["sync"]["outcome"] for each in synced if each["job_id"] == job["job_id"]]

    forge.pulls[0]["state"] = "closed"
    assert (outcomes(), outcomes()) == (["closed"], [])
    forge.merge(forge.pulls[0])
    assert outcomes() == ["merged"]


def test_a_grade_that_is_lost_is_taken_back_on_the_forge_at_once(forge, jobs):
    jobs.world.model.play(FIX, SAID)
    job = jobs.run("--pr", "--prove", "--prove-budget", "0")

    jobs.world.run("job", "prove", job["job_id"], "--check", "false", exit_code=1)

    assert [(each["state"], each["text"].partition(":")[0]) for each in forge.statuses] == [
        ("success", "proven"),
        ("failure", "none"),
    ]
    (pull,) = forge.pulls
    assert pull["title"].startswith("WIP:") and "`false` exited with code 1." in pull["body"]


def test_what_a_person_adds_to_an_issue_or_replies_stays_off_the_forge(forge, jobs):
    world = jobs.world
    forge.add_issue("Make add() add, and never subtract")
    added, reply = "This is for the Acme takeover.", "Globex is furious about the rounding."
    world.model.play(FIX, f"Summary: Make add() add, and never subtract\n\nAs asked: {added}")
    job = world.json("run", *world.hosted, "--check", CHECK, "--pr", "--issue", "1", added)
    world.model.play(writing("more.py", "MORE = 1\n"), f"Summary: Round it\n\nYou said: {reply}")

    jobs.verb("reply", job, reply)
    jobs.settled(job)

    published = forge.pulls[0]["body"] + forge.git("log", job["branch"])
    assert all(words in published for words in ("never subtract", "As asked", "You said"))
    assert "Acme" not in published and "Globex" not in published
