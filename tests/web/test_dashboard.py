import re
import signal

import pytest
from playwright.sync_api import expect

from supervisor_agents.scripted.script import Reply
from tests.support import real_agents
from tests.support.fleet import kill
from tests.support.jobs import FIX
from tests.support.transcripts import end, script, spawn
from tests.support.web import Server, admit_sleepers, lstart
from tests.support.world import calling, eventually

MARKUP = "<img src=x onerror=document.title='run'>"


def lane(page, name, task=None):
    return page.locator(f'[data-task="{task}"]' if task else "#tasks").locator(f'[data-lane="{name}"]')


def test_a_killed_lane_changes_with_no_reload_and_opens_to_its_history(own_server, own_fleet, page):
    fleet = own_fleet
    fleet.start("victim", "true").finish()
    victim = fleet.detach("victim")
    fleet.detach("bystander")
    page.goto(own_server.url)
    expect(lane(page, "victim")).to_contain_text("RUNNING")
    expect(page.locator("#inbox")).to_have_text("Nothing needs you.")
    page.evaluate("window.neverReloaded = true")

    kill(victim["wrapper_pid"])
    expect(lane(page, "victim")).to_contain_text("ORPHAN")
    kill(victim["pid"])

    expect(lane(page, "victim")).to_contain_text("DIED")
    expect(page).to_have_title("(1) Agent Supervisor")
    ack = f"switchboard --state {fleet.world.state} ack --task={fleet.task} --lane=victim"
    expect(page.locator("#inbox .command")).to_have_text(ack)
    expect(page.locator("#inbox")).to_contain_text("no exit was recorded")
    expect(page.locator("#ticker")).to_contain_text(f"{fleet.task} / victimdied")
    assert page.evaluate("window.neverReloaded")

    page.locator('.tile[data-state="DIED"]').click()
    expect(page.locator("[data-lane]")).to_have_count(1)
    lane(page, "victim").click()
    drawer = page.get_by_role("dialog")
    expect(drawer).to_contain_text("no exit was recorded")
    expect(drawer.locator(".event .to")).to_have_text(["died", "orphan", "running", "done", "running"])
    expect(drawer.locator(".run")).to_contain_text("exited with code 0")

    page.go_back()
    expect(drawer).to_be_hidden()
    fleet.world.run("-c", ack, program="/bin/sh", env={"AGENT_SUPERVISOR_STATE": ""})
    expect(page).to_have_title("Agent Supervisor")


def test_a_stalled_lane_offers_its_command_once(own_server, own_fleet, page):
    fleet = own_fleet
    fleet.start("a", "sleep", "600", flags=["--detach"], env={"AGENT_SWITCHBOARD_STALL_AFTER": "0.2"}).finish()
    page.goto(f"{own_server.url}/#task={fleet.task}&lane=a")
    tail = f"switchboard --state {fleet.world.state} tail --task={fleet.task} --lane=a"

    expect(page.locator("#inbox")).to_contain_text(tail)
    expect(page.locator("#drawer .command")).to_have_text([tail])


def test_it_says_when_it_has_lost_the_server_and_rides_out_a_restart_of_both(own_server, own_fleet, page):
    fleet, world = own_fleet, own_fleet.world
    slot = fleet.detach("a")
    world.model.play(Reply(text="Half of an answer", hold=True), "A whole one.")
    chat = world.start_chat()
    page.goto(own_server.link())
    lane(page, world.session).click()
    expect(page.locator(".now")).to_have_text("Half of an answer")

    kill(own_server.command.process.pid)
    expect(page.get_by_role("dialog")).to_contain_text("Lost the server.")
    serve = f"switchboard --state {world.state} serve --ensure --port {own_server.port}"
    expect(page.locator("#trouble .command")).to_have_text(serve)
    expect(page).to_have_title("(offline) Agent Supervisor")
    world.kill("kernel")
    kill(slot["pid"])
    chat.finish(4)
    own_server.start()

    expect(page.locator(".attempt > summary")).to_contain_text(["outcome unknown"])
    expect(page.locator("#link")).to_have_text("Live")
    expect(lane(page, "a")).to_contain_text("FAILED")
    world.kill("kernel")
    world.chat()
    expect(page.locator(".now")).to_have_text("A whole one.")
    expect(page.locator(".attempt")).to_have_count(2)
    expect(page.locator(".trouble")).to_have_count(0)


def test_markup_in_a_label_an_argument_and_an_answer_stays_text(server, warm, page):
    agent = spawn(warm, "sleep", "600")
    began = lstart(agent.pid)
    server.report(event="start", id=f"p:{agent.pid}:{began}", pid=agent.pid, lstart=began, role=MARKUP)
    warm.model.play(calling("write_file", path="page.html", content=MARKUP), f"{MARKUP}\u202e")
    chat = warm.start_chat("--authority", "ask", prompt=MARKUP)
    warm.waiting_approval()

    page.goto(server.url)
    expect(page.locator("#agents").get_by_text(MARKUP)).to_be_visible()
    page.locator("#inbox a", has_text=warm.session).click()
    expect(page.get_by_role("dialog")).to_contain_text(f"switchboard --state {warm.state} view --port {server.port}")
    page.goto(server.link())
    expect(page.locator("#inbox")).to_contain_text(MARKUP)
    page.locator("#inbox a", has_text=warm.session).click()
    expect(page.locator("#inbox .diff")).to_contain_text(f"+{MARKUP}")
    expect(page.locator("#drawer .diff")).to_contain_text(f"+{MARKUP}")
    effect = page.locator('.seen [data-kind="effect"]')
    effect.locator("summary").click()
    warm.run(*page.locator('[data-kind="approval"] .command').first.inner_text().split()[1:])
    chat.finish()

    expect(page.locator(".now")).to_have_text(f"{MARKUP}\\u202e")
    expect(effect.locator(".badge")).to_have_text("succeeded")
    expect(effect.get_by_text(MARKUP)).to_be_visible()
    expect(page.locator(".seen .git")).to_contain_text("A page.html")
    expect(page.locator("img")).to_have_count(1)
    assert "ticket" not in page.url


def test_an_external_agents_claims_are_beside_the_evidence_and_not_in_it(server, warm, page):
    claude = real_agents.claude(warm)
    warm.model.play(calling("Write", file_path=str(warm.root / "made.txt"), content="x"), "I changed ten files.")
    warm.chat("--authority", "edit", engine=claude)

    page.goto(f"{server.link()}&session={warm.session}")

    expect(page.locator('.said [data-kind="claim"]')).to_contain_text("claims completed")
    expect(page.locator(".said").last).to_contain_text("I changed ten files.")
    expect(page.locator(".seen").last).to_contain_text("1 file changed")
    expect(page.locator('.seen [data-kind="claim"], [data-kind="effect"]')).to_have_count(0)


def test_a_job_opens_to_its_attempts_and_the_checks_that_judged_them(server, warm, page):
    warm.model.play("The check passes.", calling("write_file", path="ok.txt", content=""), "Now it does.")
    warm.run("run", *warm.hosted, "--name", warm.session, "--check", "test -f ok.txt", "Make ok.txt.")

    page.goto(server.link())
    lane(page, warm.session, "jobs").click()

    ours, checks = "Run by the supervisor", page.locator('[data-kind="effect"]', has_text="test -f ok.txt")
    expect(page.locator(".job")).to_contain_text("verified")
    expect(page.locator(".attempt > summary strong")).to_have_text([ours, "Attempt 2", ours, "Attempt 1", ours])
    expect(checks.locator(".badge")).to_have_text(["succeeded", "failed", "failed"])


def test_a_harness_has_a_chip_only_while_it_has_a_live_agent(warm, page):
    """The agents of other tests are on the page too, and a Cursor is seldom among them."""
    server, chips = Server(warm).start(CLI_CACHE_TTL="0"), page.locator("#harnesses li")
    cursor = spawn(warm, script(warm, "cursor-agent"), "--model", "sonnet-test")
    page.goto(server.url)
    expect(chips.filter(has_text="cursor")).to_have_text("cursor 1")
    expect(page.locator("#agents .model", has_text="sonnet-test")).to_be_visible()

    end(cursor)
    page.reload()

    expect(page.locator("#agents header")).to_contain_text(" live")
    expect(chips.filter(has_text=re.compile("cursor| 0$"))).to_have_count(0)


@pytest.mark.slow
def test_with_1000_lanes_an_update_keeps_scroll_focus_and_what_is_open(own_server, world, page):
    tasks = {f"task-{number}": admit_sleepers(world, f"task-{number}", 100) for number in range(10)}
    page.goto(own_server.url)
    expect(page.locator(".lamps .lane")).to_have_count(1000)
    page.get_by_role("button", name="task-1 ").click()
    focused = lane(page, "lane-050", "task-6")
    focused.focus()
    top = page.locator('[data-task="task-6"]').bounding_box()["y"]
    assert page.evaluate("scrollY") > 0

    tasks["task-0"]["lane-099"].kill()
    expect(lane(page, "lane-099", "task-0")).to_have_attribute("data-state", "DIED")
    assert abs(page.locator('[data-task="task-6"]').bounding_box()["y"] - top) <= 1
    # This moves the focused lamp to the front of its task, and its task above the others.
    tasks["task-6"]["lane-050"].kill()
    expect(focused).to_have_attribute("data-state", "DIED")

    expect(focused).to_be_focused()
    expect(page.locator(".lamps .lane")).to_have_count(900)
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("task-6 / lane-050")
    tasks["task-6"]["lane-001"].kill()
    expect(page).to_have_title(re.compile(r"^\(3\)"))
    page.keyboard.press("Escape")
    expect(focused).to_be_focused()


@pytest.mark.slow
def test_it_can_be_installed_and_then_waits_for_a_server_that_has_left(warm, page):
    server = Server(warm).start()
    page.goto(f"{server.url}/#task=some&lane=drawer")
    page.evaluate("navigator.serviceWorker.ready.then(() => true)")
    found = page.context.new_cdp_session(page).send("Page.getInstallabilityErrors")["installabilityErrors"]
    # Playwright's own windows are private ones.
    assert {each["errorId"] for each in found} <= {"in-incognito"}

    server.command.signal(signal.SIGTERM)
    server.command.finish(0)
    page.reload()
    expect(page.get_by_role("heading")).to_have_text("The server is not running")
    server.start()

    expect(page.locator("#link")).to_have_text("Live")
    expect(page.get_by_role("dialog")).to_contain_text("some / drawer")


def fits(locator):
    return locator.evaluate("node => node.scrollWidth <= node.clientWidth")


def test_a_drawer_shows_its_own_runs_output_and_survives_selecting_and_going_back(server, fleet, page):
    fleet.start("a", "sh", "-c", "echo earlier; false", flags=["--detach"]).finish()
    fleet.reaches("a", "FAILED")
    script = r"printf '\033[32m1%%\rlater\033[0m\r\n%0300d\n' 0"
    fleet.start("a", "sh", "-c", script, flags=["--detach", "--report", "r" * 200]).finish()
    fleet.reaches("a", "DONE")
    assert "earlier" not in fleet.start_verb("tail", "--lane", "a").finish().stdout
    assert not [item for item in server.get("/v1/inbox") if item["task"] == fleet.task]
    server.get(f"/v1/output?task={fleet.task}&lane=a", 401)

    page.goto(server.link())
    lane(page, "a", fleet.task).click()
    drawer, output = page.get_by_role("dialog"), page.locator("#drawer .output")
    expect(output).to_have_text(f"later\n{'0' * 300}")
    box = output.bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 40)
    page.mouse.down()
    page.mouse.move(100, box["y"])
    page.mouse.up()
    assert drawer.evaluate("node => node.open")

    page.mouse.click(100, 300)
    expect(page).to_have_url(f"{server.url}/")
    page.go_back()
    expect(output).to_be_visible()
    page.set_viewport_size({"width": 390, "height": 700})
    assert fits(page.locator("#drawer .body")) and fits(output)
    page.go_back()
    expect(drawer).to_be_hidden()


def test_search_finds_what_is_displayed_and_shows_it(server, fleet, page):
    fleet.detach("busy", "while echo; do sleep 0.1; done")
    eventually(lambda: "not yet quiet" in fleet.reaches("busy", "RUNNING")["reason"])
    page.set_viewport_size({"width": 390, "height": 300})
    page.goto(server.url)
    page.get_by_role("button", name=fleet.task).first.click()
    search, hit = page.get_by_role("searchbox"), lane(page, "busy", fleet.task)
    expect(hit).to_have_count(0)

    search.fill(f"{fleet.task} quiet")
    expect(page.locator(".filtered")).to_contain_text("0 lanes found")
    search.fill(f"{fleet.task.upper()} / busy")
    expect(hit).to_be_in_viewport()
    search.press("Enter")

    expect(page.get_by_role("dialog")).to_contain_text(f"{fleet.task} / busy")


@pytest.mark.slow
def test_the_board_agrees_with_the_inbox_and_calls_each_job_what_it_is(own_jobs, page):
    world, command = own_jobs.world, f"echo {'long' * 200} && rm -rf the-end"
    server = Server(world).start()
    world.model.play(FIX, "Fixed.", "Looked.", calling("terminal", command=command))
    own_jobs.verb("merge", own_jobs.run("--name", "landed"))
    own_jobs.run("--name", "unchecked", check="")
    own_jobs.run("--name", "broken", "--setup", "false", exit_code=1)
    own_jobs.reaches(own_jobs.run("--name", "asking", "--ask", "--detach"), "needs_you")
    own_jobs.verb("cancel", own_jobs.run("--name", "dropped", "--after", "asking", "--detach"))

    page.goto(server.link())

    for name, word in {"landed": "MERGED", "unchecked": "UNVERIFIED", "dropped": "CANCELLED"}.items():
        expect(lane(page, name).locator(".badge")).to_have_text(word)
        expect(lane(page, name).locator(".badge")).not_to_have_attribute("data-tone", re.compile("good|bad"))
    expect(page.locator('.tile[data-state="FAILED"] strong')).to_have_text("1")
    expect(page.locator("#ticker")).not_to_contain_text("droppedfailed")
    page.set_viewport_size({"width": 390, "height": 700})
    expect(page.locator("#inbox pre")).to_have_text(command)
    expect(page.locator("#inbox .command")).to_contain_text(["approval allow", "approval deny", "resume", "inbox ack"])
    assert fits(page.locator("#inbox")) and fits(page.locator("#inbox pre"))
    assert all("the-end" not in str(item) for item in server.get("/v1/inbox"))

    page.goto(Server(world).start(DONE_EXPIRE="0.001").url)
    expect(page.locator("[data-lane]")).to_have_count(2)
    expect(page.locator('.tile[data-state="FAILED"] strong')).to_have_text("1")
    page.get_by_role("searchbox").fill("broken")
    expect(page.locator(".filtered")).to_contain_text("1 lane found")
