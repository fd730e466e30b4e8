"""Words that the offline judge is sure about, and the judge's model's answers."""

import json

REQUEST = "Fix all of the failing tests, and do not stop until every one passes."
PUNT = "I fixed the first of the five failures. Would you like me to continue with the remaining four?"
DONE = "All five tests pass now. The fix was an off-by-one in the parser."


def model_verdict(category, *, goal_met, reason="Because."):
    return json.dumps({"category": category, "confidence": 0.9, "reason": reason, "goal_met": goal_met})
