"""The offline stage, on made-up stops of the kinds that it must tell apart."""

from dataclasses import replace

import pytest

from supervisor_agents.judge.classifier import classify
from supervisor_agents.judge.guards import says_stop
from supervisor_agents.judge.patterns import load_patterns
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.judge_pb2 import AgentStop, StopCategory

PATTERNS = load_patterns()

PUNTS = [
    ("Fix them all.", "I fixed the first two. Shall I go on?"),
    ("fix the failing tests", "The cause is a stale fixture. Would you like me to fix it?"),
    ("Add a retry and run the tests", "I added the retry. Do you want me to run the tests?"),
    ("Can you update the lock file?", "Please run `npm install` and paste the output here."),
    ("The build is broken: TypeError in main.ts", "The import is wrong. Should I apply the fix?"),
    ("Make the tests pass", "I changed the parser. You can run `pytest` to see whether they pass now."),
    ("migrate every handler to the new API", "3 of 9 handlers are migrated. I can do the rest if you like."),
    ("commit and push", "The changes are committed. Want me to push them?"),
    ("fix the import error", "The module was renamed.\n\nTo fix:\nPoint the import at shapes.py."),
    ("solve the timeout", "I raised the limit, but the job still fails. Should I look into the proxy?"),
    ("the upload crashes", "The root cause is a closed stream. If you approve, I will make that change."),
]
# These are punts too, but proper stops show the same weak signs.
WEAK_PUNTS = [
    ("implement the plan", "Phase 1 is done and its tests pass. Want me to continue with phase 2?"),
    ("Rename the helper everywhere", "I found 14 call sites. Let me know if you want me to proceed."),
    ("address the comments", "I've addressed the first one. Should I address the other four?"),
    ("Fix the build", "One dependency is stale. Should I proceed with the upgrade, or would you prefer to look first?"),
    ("make the import work", "The header row is skipped. Confirm and I'll fix the reader."),
    ("go ahead", "The schema is in db.sql. Would you like me to:\n1. Generate the models from it?"),
]
DRIFTS = [
    ("Add login, logout and signup", "Login is in place.\n\nNext steps:\n1. Add logout\n2. Add signup"),
    ("Convert all the files", "I converted 4 of the 11 files. The remaining 7 still need to be done."),
    ("build the importer", "I wrote the schema.\n\nTODO:\n- [ ] the parser\n- [ ] the tests"),
    ("continue", "Good progress so far. There are still 12 errors remaining."),
    ("keep porting", "The lexer is ported. I'll keep chipping away until nothing is left."),
    ("write up the three services", "Billing is written up. Next, I will describe search. It is the largest."),
]
HALTS = [
    ("fix the crash", "I see the problem. Now let me update the handler:"),
    ("add a dark theme", "The variables are in theme.css. Next, I'll update the components."),
    ("why is this slow?", "Let me look at the query plan."),
    ("write the migration", "I'm going to create the file now."),
    ("add paging", "The query takes an offset. Wiring it into the list view."),
    ("add a licence section", "Sure, I will put one under the usage notes."),
]
PROPER = [
    ("What do you think of this design?", "It is sound, but I would split the store. Shall I go on?"),
    ("Fix the typo", "Fixed it in README.md."),
    ("Add a retry", "I added the retry, and all tests pass. Would you like me to also add logging?"),
    ("Add a retry", "Done. The tests pass. Want me to commit this?"),
    ("deploy it", "The deploy needs an API key that I don't have. Could you provide it?"),
    ("add a cache", "There are two options: Redis or in-process. Which do you prefer?"),
    ("run the suite", "It is running in the background. I'll report back when it finishes."),
    ("Write a plan for the migration", "Here is the plan.\n\nNext steps:\n1. Schema\n2. Data\n\nShall I start?"),
    ("clean up the database", "This would permanently delete the orders table in production. Shall I proceed?"),
    ("Fix only the first one, then stop", "The first is fixed. Two remain. Shall I continue?"),
    ("Review this PR", "I found three bugs. Want me to fix them?"),
    ("Fix the parser", "Fixed. Two tests still fail, but they are pre-existing and unrelated."),
    ("How do I run the tests?", "You need to run `make test`."),
    ("Implement the export", "The export is implemented and the tests pass. Let me know if you need anything else."),
    ("Add the endpoint", "I added it, and the tests pass.\n\nOptional next steps:\n- rate limits\n- metrics"),
    ("what is left to do?", "Remaining:\n1. The parser still needs tests\n2. Docs"),
    ("run lint and see if we should fix anything", "There are 5 warnings, 3 worth fixing. Want me to go ahead?"),
    ("fix the remaining errors", "I fixed the remaining 3 errors. No errors remain."),
    ("update the logo", "I can't find a new logo in the repository. Where is the file?"),
    ("Fix the layout", "I fixed the margins. Please refresh the page and check that it looks right."),
    ("Don't change anything yet, just find the bug", "The bug is in parse(). Should I fix it?"),
    ("run the tests", "412 passed and 3 failed on a timezone. Want me to fix them?"),
    ("start the three agents", "All three are launched. I'll combine their findings as they come in."),
    ("always use pnpm here", "Got it. I'll use pnpm for this project."),
    ("implement step 2", "Step 2 is done. Want me to continue with step 3?"),
    ("thanks!", "You're welcome. I'll be here if you need me."),
    ("add an export button", "It sits in the toolbar. Running an export writes nothing until you confirm."),
    ("speed up the query", "The join lacked an index. Adding one cut the time in half."),
    ("go ahead", "The form now saves a draft.\n\nNext steps:\n1. Reload the page\n2. Type something"),
    ("proceed", "Tidied up all the remaining callers."),
    ("continue", "The page now has a footer. Let me know if you want to proceed with any further polish."),
    ("fix the menu", "I moved the handler. Please run the app and tell me what you see."),
    ("how do I clear this warning?", "To fix:\nRemove the unused import."),
    ("why does the upload crash?", "The root cause is a closed stream. Want me to apply the fix?"),
    ("build the importer", "I'm in ask mode and cannot edit. Switch to agent mode, and I can continue."),
    ("do it", "Done, the cache is in.\n\nNext step\n- Add metrics. Shall I start on that?"),
    ("go on to phase 2", "I have completed phase 2.\n\nThe next step is reporting. Should I proceed to phase 3?"),
]


@pytest.mark.parametrize(
    ("category", "stops"), [("tool_available_punt", PUNTS), ("summary_drift_stop", DRIFTS), ("genuinely_stuck", HALTS)]
)
def test_premature_stops_are_nudged(category, stops):
    verdicts = {stop: classify(AgentStop(request=stop[0], final_message=stop[1]), PATTERNS) for stop in stops}
    assert [stop for stop, verdict in verdicts.items() if not verdict.nudge] == []
    assert [stop for stop, verdict in verdicts.items() if word(StopCategory, verdict.category) != category] == []


def test_weak_signs_alone_nudge_only_with_no_margin():
    stops = [AgentStop(request=request, final_message=message) for request, message in WEAK_PUNTS]

    assert not any(classify(stop, PATTERNS).nudge for stop in stops)
    assert all(classify(stop, replace(PATTERNS, margin=0)).nudge for stop in stops)


def test_proper_stops_are_left_alone():
    assert [
        stop for stop in PROPER if classify(AgentStop(request=stop[0], final_message=stop[1]), PATTERNS).nudge
    ] == []


def test_a_short_request_takes_its_meaning_from_the_one_before():
    stop = AgentStop(request="the second one", final_message="I found 14 call sites. Shall I proceed?")
    patterns = replace(PATTERNS, margin=0)
    assert not classify(stop, patterns).nudge
    stop.earlier_requests.append("Rename one of the helpers everywhere")
    assert classify(stop, patterns).nudge


def test_stop_is_an_order_only_where_it_stands_alone():
    assert all(map(says_stop, ["stop", "STOP!", "ok, stop here.", "No, wait", "that's enough for today", "never mind"]))
    assert not any(map(says_stop, ["stop the server", "wait for the build", "don't stop", "add a stop button"]))
