"""Finding credentials in text. People paste keys that are in nobody's environment, so these also go by their form."""

import re

from supervisor_proto.runtime.system.secrets import Secrets

_CREDENTIAL = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)"
    r"|\b(?:sk|pk|rk|xai|gsk|hf|npm|pypi|glpat|gh[pousr]|github_pat|xox[abprs])[-_](?=[\w-]{0,64}[\dA-Z])[\w-]{16,}"
    r"|\b(?:AKIA|ASIA)[A-Z\d]{16}\b|\bAIza[\w-]{30,}|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"
)
_LABELLED = re.compile(
    r"(://[^/\s:@]{0,100}:)[^/\s@]+(?=@)"
    r"|((?:bearer +|(?:key|token|secret|passw(?:or)?d)[\"']? *(?:[=:]|is ) *[\"']?))(?=[^\s\"']{0,64}\d)[^\s\"']{8,}",
    re.IGNORECASE,
)


def redact(text: str, secrets: Secrets) -> str:
    text = _CREDENTIAL.sub("[redacted]", secrets.redact(text))
    return _LABELLED.sub(lambda found: f"{found[1] or found[2]}[redacted]", text)
