"""python -m tests.fuzz TARGET [LIBFUZZER_FLAG]...: fuzz one parser with atheris. Pass a crash file to replay it."""

import sys

import atheris

with atheris.instrument_imports(include=["supervisor_agents"], exclude=["supervisor_agents.scripted"]):
    from supervisor_agents.drivers.models import chat, messages  # noqa: F401
    from tests.fuzz.choices import Choices
    from tests.fuzz.targets import TARGETS

target = TARGETS[sys.argv.pop(1)]
atheris.Setup(sys.argv, lambda data: target(Choices(data)))
atheris.Fuzz()
