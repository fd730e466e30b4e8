"""Sending one message. No error here quotes a URL, or what a service said about one."""

import logging
import re
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from supervisor_proto.runtime.errors import InvalidArgument

if TYPE_CHECKING:
    from apprise import NotifyBase


def service_of(url: str) -> str:
    """Its name, such as "Slack". Raises if Apprise cannot use the URL."""
    return str(_service(url).service_name)


def send(urls: Sequence[str], title: str, body: str, link: str, *, pauses_s: Sequence[float] = ()) -> str:
    """Returns why it failed, if it did. After each pause it is sent again, to those that have not had it."""
    waiting = [_service(url) for url in urls]
    for pause_s in (0, *pauses_s):
        time.sleep(pause_s)
        waiting = [service for service in waiting if not _deliver(service, title, body, link)]
        if not waiting:
            return ""
    names = " and ".join(str(service.service_name) for service in waiting)
    return f"{names} could not be reached, or refused the message. Check the URL, and the network."


def _deliver(service: "NotifyBase", title: str, body: str, link: str) -> bool:
    import apprise

    # What ntfy opens when the message is tapped.
    if link and getattr(service, "click", "") is None:
        vars(service)["click"] = link
    text = "\n".join(filter(None, [body, link]))
    return bool(apprise.Apprise(service).notify(text, title, body_format=apprise.NotifyFormat.TEXT))


def _service(url: str) -> "NotifyBase":
    try:
        import apprise
    except ImportError:
        raise InvalidArgument(
            "Messages need Apprise. Install the extra: pip install 'agent-supervisor[notify]'."
        ) from None

    logging.getLogger("apprise").disabled = True
    # With no icon, a phone fetches nothing from a third party.
    asset = apprise.AppriseAsset(
        app_id="Agent Supervisor", app_desc="Agent Supervisor", image_url_mask="", image_url_logo=""
    )
    if service := apprise.Apprise.instantiate(url, asset):
        return service
    scheme = re.match(r"[A-Za-z0-9]{1,20}://", url)
    raise InvalidArgument(
        f"Apprise cannot use that {f'{scheme[0]} URL' if scheme else 'as a URL'}. Write it as Apprise's manual has "
        "it, such as ntfys://ntfy.example/TOPIC or slack://A/B/C."
    )
