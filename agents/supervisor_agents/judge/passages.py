"""The parts of a stop that cues are matched against, with code and Markdown taken out."""

import re
from dataclasses import dataclass, fields

from supervisor_proto.runtime import limits
from supervisor_proto.v1.judge_pb2 import AgentStop

# A request shorter than this, such as "go on", takes its meaning from the ones before it.
_SHORT_REQUEST_CHARS = 60
_CLOSING_CHARS = 400
_ENDING_CHARS = 900
_OFFER_SENTENCES = 8

_FENCED_CODE = re.compile(r"^ *```.*?^ *``` *$", re.MULTILINE | re.DOTALL)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!^\d\.) +(?=[A-Z])|\n", re.MULTILINE)
_NEXT_STEP = re.compile(r"^\W*(?:next steps?|todo|to do|remaining(?: \w+)?)\W*\n(.*)", re.IGNORECASE | re.MULTILINE)
_OFFER = re.compile(
    r"\b(would you (like|prefer|rather)|do you want|want (me|us) to|like me to|(shall|should|may|can) (i|we)\b.*\?"
    r"|^want to\b|(?<=[\N{EM DASH}-] )want to\b.*\?|^ready (to|for)\b.*\?"
    r"|if you('d| would)? (want|like|prefer|wish)|let me know (if|whether)"
    r"|say the word|happy to|please confirm|(ok|okay) (to|if i)\b.*\?|^(continue|proceed)\b.*\?|i can (also|now|next)"
    r"|^(confirm|let me know|say|reply|tell me to)\b.* and i('ll| will)|would you be (ok|okay|fine) with"
    r"|if you (confirm|approve|agree)|with your (approval|go-ahead|permission)|i('m| am) ready to)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Passages:
    # The request, after the earlier ones if it is short.
    request: str
    # The request's last paragraph.
    ask: str
    # The final message, and ever shorter ends of it.
    message: str
    ending: str
    closing: str
    last_lines: str
    last_sentence: str
    # The sentences near the end that offer to do something, or ask permission to.
    offer: str
    # The first item under a heading such as "Next steps".
    next_step: str


NAMES = [field.name for field in fields(Passages)]


def passages_of(stop: AgentStop) -> Passages:
    request = _plain(request_in_context(stop)[-limits.JUDGE_REQUEST_CHARS :])
    lines = _plain(stop.final_message[-limits.JUDGE_MESSAGE_CHARS :]).split("\n")
    message = "\n".join(line.rstrip() for line in lines if any(map(str.isalnum, line)))
    sentences = [sentence.strip() for sentence in _SENTENCE_END.split(message[-_ENDING_CHARS:])]
    next_step = _NEXT_STEP.search(message[-_ENDING_CHARS:])
    return Passages(
        request=request,
        ask=request.rpartition("\n\n")[2].strip(),
        message=message,
        ending=message[-_ENDING_CHARS:],
        closing=message[-_CLOSING_CHARS:],
        last_lines="\n".join(message.split("\n")[-2:])[-_CLOSING_CHARS:],
        last_sentence=sentences[-1],
        offer=_offers(sentences[-_OFFER_SENTENCES:]),
        next_step=next_step[1] if next_step else "",
    )


def _offers(sentences: list[str]) -> str:
    """The sentences that are offers, one to a line. One that ends in a colon is joined to the item after it."""
    pairs = zip(sentences, [*sentences[1:], ""], strict=True)
    return "\n".join(f"{one} {two}" if one.endswith(":") else one for one, two in pairs if _OFFER.search(one))


def request_in_context(stop: AgentStop) -> str:
    earlier = stop.earlier_requests if len(stop.request) < _SHORT_REQUEST_CHARS else []
    return "\n\n".join([*earlier, stop.request])


def _plain(text: str) -> str:
    text = _FENCED_CODE.sub("[code]", re.sub(r"[^\S\n]+", " ", text.replace("\r\n", "\n")))
    return as_typed_plainly(re.sub(r"\*\*|`", "", text)).strip()


def as_typed_plainly(text: str) -> str:
    """For cues as well as passages, or a cue that was pasted from an agent's message would never match it."""
    return text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").replace("\N{NO-BREAK SPACE}", " ")
