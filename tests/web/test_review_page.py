"""The review page in Chromium, against a real kernel."""

import re
import signal
from urllib.parse import urlencode

from playwright.sync_api import expect

from supervisor_agents.scripted.script import Reply
from tests.support import real_agents
from tests.support.jobs import CHECK, FIX, FIXED, LIE, only_for
from tests.support.scripted_forge import ScriptedForge
from tests.support.web import Server
from tests.support.world import calling

PHONE = {"width": 390, "height": 844}
CLAIM = "I fixed **add**. <img src=x onerror=alert(1)> ![pixel](http://example.invalid/p.png)\n\n- " + "long" * 80
OTHER = "".join(f"def f{number}():\n    return {number}\n" for number in range(10))


def writing(path, content):
    return calling("write_file", path=path, content=content)


def open_list(page, server):
    """Only this world's project, since the kernel is shared."""
    page.goto(f"{server.review()}&{urlencode({'project': server.world.root})}")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def expect_to_fit_a_phone(page):
    size = page.viewport_size
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.set_viewport_size(size)


def test_a_job_is_read_sent_back_proven_and_merged_by_keyboard_alone(page, server, jobs):
    world, keys = jobs.world, page.keyboard
    world.commit({"other.py": OTHER})
    world.model.play(FIX, writing("other.py", OTHER.replace("return 8", "return 80")), CLAIM)
    job = jobs.run(prompt="Fix add.\n\nLeave __init__.py alone.")
    open_list(page, server)
    expect(page.locator(".row")).to_contain_text(re.compile(r"Fix add.*passes.*2 files\+2.2.*tokens.*Merge"))

    keys.press("j")
    keys.press("Enter")

    expect(region(page, "Task")).to_contain_text("Leave __init__.py alone.")
    says, saw = region(page, "The agent says"), region(page, "The supervisor saw")
    expect(says.locator("strong")).to_have_text("add")
    expect(says).to_contain_text("<img src=x onerror=alert(1)>")
    other = page.locator('[data-path="other.py"]')
    expect(other.locator(".added .is-keyword")).to_have_text("return")
    button(other, "Show 14 lines").click()
    expect(other.locator(".line").first).to_have_text("def f0():")
    expect_to_fit_a_phone(page)

    page.locator("h1").focus()
    for key in "sjjjc":
        keys.press(key)
    keys.type("Say why.")
    keys.press("Escape")
    keys.press("r")
    keys.type("Nearly.")
    page.reload()
    expect(page.locator(".pair + .note textarea")).to_have_value("Say why.")
    world.model.play(writing("add.py", f"# Sums.\n{FIXED}"), "Explained.")
    keys.press("r")
    keys.press("Control+Enter")

    expect(says).to_contain_text("Explained.")
    said = world.model.requests[3].body["messages"][-1]["content"]
    assert said == "Nearly.\n\nComments on your change:\n\nadd.py:2\n>     return a + b\nSay why."
    expect(page.locator("#reply")).to_have_value("")
    button(page, "Prove").press("Enter")
    saw.locator("summary", has_text="without its change").first.press("Enter")
    expect(saw).to_contain_text("AssertionError: add is wrong")
    expect(other.locator(".pair:has([data-tone]) + .note")).to_contain_text("No test notices")
    expect(button(page, "Merge")).to_be_enabled()
    page.get_by_label("Which changes").select_option(job["git"]["commit"])
    expect(page.locator(".line.added, .line.removed")).to_have_text(["# Sums."])
    page.locator("h1").focus()
    keys.press("m")
    keys.press("Enter")
    expect(page.locator(".job-title")).to_contain_text("merged")
    assert (world.root / "add.py").read_text() == f"# Sums.\n{FIXED}"
    page.go_back()
    expect(page.locator('[data-group="landed"] .row-title')).to_be_focused()


def test_a_job_that_moved_is_not_merged_unseen_and_a_conflict_shows_its_way_out(page, server, jobs):
    world = jobs.world
    world.model.play(FIX, "Fixed.", writing("notes.txt", "unseen\n"), "More.")
    job = jobs.run()
    page.goto(server.review(job["job_id"]))
    expect(page.locator(".file")).to_have_count(1)
    jobs.verb("reply", job, "From another terminal.")
    jobs.settled(job)
    expect(page.locator(".job-head")).to_contain_text("This job has moved")

    button(page, "Merge").click()

    expect(page.locator(".job-head")).to_contain_text("Nothing was done")
    expect(page.locator(".file")).to_have_count(1)
    button(page, "Show the new work").click()
    expect(page.locator(".file")).to_have_count(2)
    world.commit({"notes.txt": "mine\n"})
    button(page, "Merge").click()
    expect(page.locator(".job-head")).to_contain_text("conflicts with main in notes.txt")
    page.reload()
    world.model.play(writing("notes.txt", "both\n"), "Resolved.")
    button(page, "Rebase and check again").dblclick()
    expect(page.locator('[data-path="notes.txt"] .added')).to_have_text("both")
    button(page, "Squash…").click()
    expect(page.get_by_label("Commit message")).to_have_value(jobs.verb("show", job)["squash_message"])
    page.get_by_label("Commit message").fill("Make add add")
    button(page, "Squash and merge").dblclick()
    expect(page.locator(".job-title")).to_contain_text("merged")
    assert world.git("log", "--format=%s", "-2").splitlines() == ["Make add add", "Add files"]
    assert (world.root / "notes.txt").read_text() == "both\n" and jobs.verb("show", job)["attempts"] == 3


def test_a_job_left_in_a_conflict_is_guarded_too_and_a_failed_hook_goes_to_the_agent(page, server, jobs):
    world = jobs.world
    world.model.play(FIX, "Fixed.", "I cannot choose.")
    job = jobs.run("--max-attempts", "1", "--hooks")
    world.commit({"add.py": FIXED.replace("a + b", "b + a")})
    jobs.verb("rebase", job, exit_code=None)
    assert jobs.settled(job)["git"]["commit"] is None
    world.write({".git/hooks/pre-commit": "#!/bin/sh\necho 'Lint says no.'; exit 1\n"})
    (world.root / ".git/hooks/pre-commit").chmod(0o755)
    page.goto(server.review(job["job_id"]))
    button(page, "Discard…").click()
    expect(page.locator("#dialog")).to_contain_text("removes its worktree and its branch, with the changes to 1 file")
    button(page, "Not now").click()
    expect(page.locator(".file")).to_contain_text("<<<<<<<")
    world.model.play(FIX, "Resolved.", Reply(hold=True))
    server.act(job, "reply", text="Keep yours.", commit="0" * 40)

    button(page, "Merge").click()

    expect(page.locator(".job-head")).to_contain_text("had no commit when you looked. Nothing was done")
    button(page, "Show the new work").click()
    button(page, "Merge").click()
    button(page, "Send this to the agent").click()
    world.model.wait_for_requests(6)
    assert "Lint says no." in world.model.requests[5].body["messages"][-1]["content"]


def test_approvals_a_live_attempt_and_mending_on_a_phone(page, server, jobs):
    world = jobs.world
    page.set_viewport_size(PHONE)
    command = f"touch {'a' * 200} allowed"
    asks = [calling("terminal", command=each) for each in (command, "touch denied")]
    world.model.play(*asks, Reply(text="Still thinking", hold=True))
    job = jobs.run("--ask", "--detach")
    page.goto(server.review(job["job_id"]))

    expect(region(page, "Approval").locator("pre")).to_have_text(command)
    expect_to_fit_a_phone(page)
    button(page, "Allow once").click()
    expect(region(page, "Approval")).to_contain_text("touch denied")
    button(page, "Deny").click()
    expect(region(page, "Attempts")).to_contain_text("Still thinking")
    button(page, "Cancel…").click()
    button(page, "Cancel the job").click()
    expect(page.locator(".file-name")).to_have_text(["a" * 200, "allowed"])
    expect_to_fit_a_phone(page)

    world.model.play(FIX, "Fixed.")
    button(page, "Resume…").click()
    page.get_by_label("Deadline").fill("soon")
    button(page, "Resume").click()
    expect(page.locator("#dialog")).to_contain_text("not a duration")
    page.get_by_label("Deadline").fill("")
    page.locator("[name=check]").fill(f"{CHECK} --again")
    button(page, "Resume").click()
    expect(page.locator(".job-title")).to_contain_text("passes")
    assert jobs.verb("show", job)["check"]["command"] == f"{CHECK} --again"
    button(page, "Discard…").click()
    button(page, "Discard").click()
    expect(page.locator(".job-title")).to_contain_text("discarded")
    assert job["branch"] not in world.git("branch")


def test_a_question_is_answered_with_one_of_its_options(page, server, jobs):
    world = jobs.world
    options = [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cool"}]
    question = {"question": "Which colour?", "header": "Colour", "multiSelect": False, "options": options}
    world.model.play(calling("AskUserQuestion", questions=[question]), Reply(hold=True))
    job = jobs.run(engine=real_agents.claude(world), exit_code=1)
    page.goto(server.review(job["job_id"]))

    button(region(page, "Question"), "Blue: Cool").click()
    button(page, "Send answer").dblclick()

    world.model.wait_for_requests(2)
    prompts = [entry.input.text for entry in world.client.read_log(job["session"])]
    assert prompts.count("Blue: Cool") == 1


def test_the_list_compares_candidates_merges_what_is_proven_and_queues_a_job(page, server, jobs):
    world = jobs.world
    engine = f'base-url = "{world.model.base_url}"\nmodel = "scripted"\napi-key-env = "MODEL_KEY"'
    profiles = "".join(f'[profiles.{name}]\nmodel = "model-{name}"\n' for name in ("sly", "sound"))
    world.configure(f'[defaults]\n{engine}\n{profiles}[projects."{world.root}"]\ncheck = "{CHECK}"\n')
    world.model.play(*only_for("model-sly", writing("test_add.py", ""), LIE), *only_for("model-sound", FIX, "Fixed."))
    flags = ["--prove", "--prove-budget", "0", "--max-attempts", "1", "--candidates", "sly,sound"]
    world.run("run", *flags, "--name", world.session, "Fix add.")
    open_list(page, server)
    expect(page.locator(".group h3")).to_have_text(["Suspect 1", "Proven 1"])
    expect_to_fit_a_phone(page)

    page.get_by_label("Search jobs").fill("ADD sound")
    page.get_by_role("link", name="1 of 2").click()
    expect(page.locator(".candidate h2 a")).to_have_text([f"1. {world.session}-sound", f"2. {world.session}-sly"])
    expect(page.locator(".candidate .role")).to_have_text(["Code 1 file", "Tests 1 file"])
    expect_to_fit_a_phone(page)
    page.go_back()
    expect(page.locator(".row")).to_have_count(1)
    page.keyboard.press("Escape")
    page.goto(f"{server.url}/review#{urlencode({'project': world.root})}")
    button(page, "Merge 1 proven…").click()
    button(page, "Merge them").click()
    expect(page.locator(".group h3")).to_have_text(["Cancelled 1", "Landed 1"])
    assert (world.root / "add.py").read_text() == FIXED

    world.model.play(writing("README", "Adds."), "Written.")
    button(page, "New job").click()
    page.get_by_label("Task").fill("--help me write a README")
    button(page, "Queue it").dblclick()
    expect(page.locator('[data-group="passes"] .row-title')).to_have_text(["--help me write a README"])
    expect(page.locator(".row")).to_have_count(3)


def test_a_job_that_nobody_named_is_called_by_its_task(page, server, jobs):
    world = jobs.world
    world.model.play(FIX, "Fixed.")
    jobs.run("--prove", "--prove-budget", "0", prompt="Fix add.")
    world.commit({"add.py": "def add(a, b):\n    return sum([a, b])\n"})
    open_list(page, server)

    button(page, "Merge 1 proven…").click()
    button(page, "Merge them").click()

    expect(page.get_by_text("“Fix add”: It conflicts with")).to_be_visible()
    page.get_by_role("link", name="Fix add.").click()
    expect(page).to_have_title(re.compile(r"^Fix add\."))
    button(page, "Discard…").click()
    expect(page.get_by_role("dialog", name="Discard “Fix add”?")).to_be_visible()


def test_the_page_says_when_it_cannot_act_and_a_draft_outlasts_the_server(page, jobs):
    world = jobs.world
    world.model.play(FIX, "Fixed.", "Noted.")
    job, server = jobs.run(), Server(world).start()
    address = f"{server.url}/review#job={job['job_id']}"
    page.goto(f"{address}&ticket=used")
    expect(page.locator("h1")).to_have_text("This link has been used, or has expired")
    page.goto(f"{address}&{server.link().partition('#')[2]}")
    expect(page.locator("#banners")).to_contain_text("This page only watches")
    expect(button(page, "Merge")).to_be_disabled()
    page.goto(server.review(job["job_id"]))
    expect(button(page, "Merge")).to_be_enabled()
    page.locator("#reply").fill("Do not lose this.")
    page.evaluate("navigator.serviceWorker.ready")

    server.command.signal(signal.SIGTERM)
    server.command.finish()

    expect(page.locator("#banners")).to_contain_text("Lost the server")
    button(page, "Send reply").click()
    expect(page.locator(".job-head")).to_contain_text("may or may not have been done")
    page.reload()
    expect(page.locator("h1")).to_have_text("The server is not running")
    server.start()
    expect(page.locator("#banners")).to_contain_text("holds no keys")
    expect(page.locator("#banners")).to_contain_text(f"agent-supervisor --state {world.state} review --port")
    server.review()
    button(page, "Send reply").click()
    expect(region(page, "The agent says")).to_contain_text("Noted.")
    assert world.model.requests[-1].body["messages"][-1]["content"] == "Do not lose this."


def test_a_pull_request_is_opened_and_updated_from_the_page(page, server, jobs):
    world = jobs.world
    forge = world.cleanup.enter_context(ScriptedForge(world, "gitea"))
    world.model.play(FIX, "Summary: Make add() add")
    job = jobs.run()
    page.goto(server.review(job["job_id"]))

    button(page, "Pull request…").click()
    expect(page.get_by_label("As a draft")).to_be_checked()
    button(page, "Push and open").click()

    link = page.get_by_role("link", name="Pull request #101 (draft)")
    expect(link).to_have_attribute("href", f"{forge.url}/team/app/pull/101")
    expect(button(page, "Update pull request")).to_be_enabled()
    expect_to_fit_a_phone(page)
    assert [pull["title"] for pull in forge.pulls] == ["WIP: Make add() add"]
    assert "has moved" in server.act(job, "pr", 409, commit="0000000")["error"]
    assert not server.act(job, "pr")["pull_request"]["draft"]
