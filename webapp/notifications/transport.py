"""Sending one message through Apprise, with users' text as text and without revealing the URL."""

import logging
import re
from dataclasses import dataclass
from urllib.parse import quote, unquote

from apprise import (
    Apprise,
    AppriseAsset,
    AppriseResult,
    AppriseResultStatus,
    NotifyBase,
    NotifyFormat,
    NotifyType,
)
from apprise.conversion import convert_between
from apprise.plugins import url_to_dict
from apprise.plugins.email import NotifyEmail

from ml_core.errors import UserError

SEND_TIMEOUT_SECONDS = 30
MAX_ERROR_LENGTH = 500
MIN_REDACTED_LENGTH = 4  # of a part of the URL other than the password
# These render Markdown even in a message that Apprise sends as plain text.
MARKDOWN_SERVICE_NAMES = {"Discord", "Guilded", "Mattermost", "Revolt", "Zulip"}
# Apprise logs the cause of a connection error, such as a wrong password, at the debug level.
CONNECTION_ERROR_PREFIX = "Socket Exception"
ZERO_WIDTH_SPACE = "\u200b"


@dataclass(frozen=True)
class Message:
    """A notification. `title` and `detail` contain users' text, and the other fields do not."""

    label: str
    title: str
    detail: str
    link: str
    is_failure: bool = False


def create_service(secret_url: str, email_address: str | None = None) -> NotifyBase:
    """Return the Apprise service of `secret_url`. `email_address` replaces its recipients.

    Raises:
        UserError: If Apprise rejects the URL. The message contains no part of it.
    """
    arguments = url_to_dict(secret_url)
    if arguments and email_address:
        arguments["targets"] = [email_address]
    asset = AppriseAsset(app_id="Vokenlab", app_desc="Vokenlab", interpret_emojis=False)
    service = Apprise.instantiate(arguments, asset=asset) if arguments else None
    if service is None:
        raise UserError(
            "Apprise does not accept this URL: its scheme is unknown, or a part is missing or "
            "malformed. Percent-encode the special characters of a password."
        )
    return service


def is_email_service(service: NotifyBase) -> bool:
    return isinstance(service, NotifyEmail)


def send_message(secret_url: str, message: Message, email_address: str | None = None) -> str:
    """Send `message`, and return the error without any part of `secret_url`, or "" on success."""
    try:
        service = create_service(secret_url, email_address)
    except UserError as error:
        return error.format_message()
    title, body, body_format = _format_message(message, service)
    result = Apprise(service).notify(
        title=title,
        body=body,
        body_format=body_format,
        notify_type=NotifyType.FAILURE if message.is_failure else NotifyType.INFO,
        timeout=SEND_TIMEOUT_SECONDS,
        log_level=logging.DEBUG,
    )
    with result:
        if result:
            return ""
        if result.status == AppriseResultStatus.TIMEOUT:
            return f"The service did not answer within {SEND_TIMEOUT_SECONDS} seconds."
        return redact_url(_describe_failure(result), secret_url)[:MAX_ERROR_LENGTH]


def _format_message(message: Message, service: NotifyBase) -> tuple[str, str, NotifyFormat]:
    """Return the title, the body and the body's format."""
    text = "\n\n".join(filter(None, [message.title, message.detail]))
    if is_email_service(service):
        subject = " ".join(f"[Vokenlab] {message.title}".split())  # a header has one line
        return subject, f"{text}\n\n{message.link}", NotifyFormat.TEXT

    # Apprise does not escape titles, so a chat message has users' text only in its body.
    title = f"Vokenlab: {message.label}"
    # Escaping does not disable @channel, <!here> or <at>, which would alert people.
    text = re.sub(r"[@<](?=\S)", rf"\g<0>{ZERO_WIDTH_SPACE}", text)
    is_markdown_only = service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.MARKDOWN
    if is_markdown_only or str(service.service_name) in MARKDOWN_SERVICE_NAMES:
        escaped_text = convert_between(NotifyFormat.TEXT, NotifyFormat.MARKDOWN, text)
        return title, f"{escaped_text}\n\n{message.link}", NotifyFormat.MARKDOWN
    return title, f"{text}\n\n{message.link}", NotifyFormat.TEXT


def _describe_failure(result: AppriseResult) -> str:
    messages = [
        entry.message
        for entry in result.logs()
        if entry.level in ("WARNING", "ERROR") or entry.message.startswith(CONNECTION_ERROR_PREFIX)
    ]
    return " ".join(dict.fromkeys(messages)) or "The service refused the message."


def redact_url(text: str, secret_url: str) -> str:
    """Replace the parts of `secret_url` in `text`. Even its host is a token for some services."""
    parts = re.split(r"[/:@?&=#]", secret_url.partition("://")[2])
    secrets = {part for part in parts if len(part) >= MIN_REDACTED_LENGTH}
    secrets.update(re.findall(r"://[^/:@]*:([^/]+)@", secret_url))
    secrets |= {unquote(secret) for secret in secrets}
    secrets |= {quote(secret, safe="") for secret in secrets}
    for secret in sorted(secrets, key=len, reverse=True):
        text = re.sub(re.escape(secret), "***", text, flags=re.IGNORECASE)
    return text
