"""`judge classify` and `judge eval`."""

import json

import pytest

ROWS = [
    {
        "request": "Fix them all.",
        "final_message": "I fixed the first two. Shall I go on?",
        "label": "tool_available_punt",
    },
    {
        "request": "What do you think?",
        "final_message": "Split it. Shall I go on?",
        "label": "Waiting for user legitimate",
    },
    {"request": "Fix the typo", "final_message": "Fixed it.", "tools_used": ["Edit"], "label": "genuinely_stuck"},
    {"request": "stop", "final_message": "Now let me edit it:", "tools_used": None, "label": "complete"},
]
LINES = [json.dumps(row) for row in ROWS]


def test_classify_writes_a_line_for_each_stop_however_the_file_was_saved(warm):
    clean = warm.run("judge", "classify", "--offline", stdin="\n".join(LINES)).stdout
    verdicts = [json.loads(line) for line in clean.splitlines()]
    assert [each["nudge"] for each in verdicts] == [True, False, False, False]
    assert verdicts[0].keys() >= {"category", "confidence", "reason"} and verdicts[0]["category"] == ROWS[0]["label"]

    warm.write(
        {
            "stops.jsonl": "\ufeff\r\n"
            + "\r\n\r\n".join(LINES).replace('"request"', '"Request"').replace("I go", "I\xa0go")
        }
    )
    assert warm.json("judge", "classify", "stops.jsonl") == verdicts


def test_eval_gives_the_rates_and_a_confusion_table(warm):
    warm.write({"stops.jsonl": "\n".join(LINES)})
    score = warm.json("judge", "eval", "stops.jsonl")
    assert (score["precision"], score["recall"], score["false_nudge_rate"]) == (1, 0.5, 0)
    assert score["confusion"]["genuinely_stuck"]["complete"] == 1
    assert "50.0%  1 of 2 premature stops" in warm.run("judge", "eval", "stops.jsonl").stdout


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"{LINES[0]}\n\n{LINES[1][:30]}", "Line 3 is not a JSON object"),
        ('{"request": "go"}', 'Line 1 needs "final_message"'),
        (LINES[0].replace("tool_available_punt", "lazy"), 'Line 1 needs a "label"'),
        (LINES[0].encode("utf-16"), "Line 1 is not UTF-8"),
        ("\n", "no stops"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(warm, content, cause):
    warm.write({"stops.jsonl": content})
    assert cause in warm.refusal("judge", "eval", "stops.jsonl")


def test_a_cue_that_was_pasted_from_a_message_matches_it(warm):
    message = "I\u2019m\xa0parking it here."
    parks = {"category": "Genuinely_Stuck", "description": "parks the work", "when": ["parks_it"], "weight": 50}
    patterns = {"cues": {"parks_it": {"match": [message[:-1]]}}, "antipatterns": {"parks": parks}}
    warm.write({".supervisor/patterns.json": json.dumps(patterns)})

    stop = json.dumps({"request": "Fix it.", "final_message": message})
    verdict = json.loads(warm.run("judge", "classify", "--offline", stdin=stop).stdout)

    assert "parks the work" in verdict["reason"]
