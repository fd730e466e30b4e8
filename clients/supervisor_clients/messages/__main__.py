"""What the kernel runs for each message, which it gives as JSON on standard input. Any failure is printed."""

import json
import os
import sys
from pathlib import Path

from supervisor_clients.messages import sending, urls
from supervisor_proto.runtime.errors import InvalidArgument

_PAUSES_S = (5, 30)


def main() -> int:
    message = json.load(sys.stdin)
    try:
        saved = urls.load(Path(message["urls_file"]))
        os.environ.update(saved.variables)
        pauses_s = () if message["is_test"] else _PAUSES_S
        failure = sending.send(saved.urls, message["title"], message["body"], message["link"], pauses_s=pauses_s)
    except InvalidArgument as error:
        failure = str(error)
    print(failure)
    return 1 if failure else 0


if __name__ == "__main__":
    sys.exit(main())
