"""Channels and the outbox, against loopback servers."""

import io
import logging
import threading

import pytest
from apprise import NotifyFormat
from django.utils import timezone

from tests.support.database import create_signed_in_client, get_user, launch_toy_study
from tests.support.job_outcomes import fail_next_job
from webapp.accounts.models import Role, User
from webapp.notifications import outbox, transport
from webapp.notifications.forms import KIND_CHOICES
from webapp.notifications.models import Channel, Delivery, EmailAddress
from workers.notifier import flush_notifications

pytestmark = pytest.mark.django_db

TOKEN = "s3cr3tT0ken"
MARKUP = "<b>x</b> *y* [z](http://example.org) @channel <!here>"


@pytest.fixture
def admin():
    return create_signed_in_client("admin")


def create_channel(admin, url, name="chat", audience="team", kinds=None):
    kinds = kinds or [kind for kind, _ in KIND_CHOICES]
    form_data = {"name": name, "url": url, "audience": audience, "kinds": kinds}
    return admin.post("/channels/new/", form_data)


def post_comment(text, study_name="toy"):
    study = launch_toy_study(study_name, owner="ana")
    create_signed_in_client("member").post(f"/studies/{study.pk}/comments/", {"text": text})


def make_deliveries_due():
    Delivery.objects.update(next_attempt=timezone.now() - outbox.LEASE_DURATION)


def test_team_channel_gets_one_message_for_each_selected_event(admin, webhook):
    create_channel(admin, f"json://{webhook.host}/", kinds=["failed", "mention", "comment"])
    get_user("ben", Role.MEMBER)
    post_comment("@ben @admin see this")  # also a comment on ana's study
    fail_next_job()
    assert webhook.messages == []  # neither the request nor the job has sent anything

    for _ in range(2):
        flush_notifications()

    mention, failure = (payload["message"] for payload in webhook.messages)
    assert mention.startswith("member mentioned admin, ben on toy")
    assert failure.startswith("toy failed\n\n“Link 0.0” failed. The loss is not finite.\n\nhttp://")


def test_email_goes_only_to_its_recipient_and_keeps_text_as_text(admin, mail_server):
    url = f"mailto://{mail_server.host}?from=lab@example.org&to=everyone@example.org"
    create_channel(admin, url, audience="personal")
    ana_client = create_signed_in_client("ana", Role.MEMBER)
    addresses = {f"address_{get_user('ana', Role.MEMBER).pk}": "ana@example.org"}
    admin.post("/channels/", addresses)
    post_comment(f"{MARKUP}\n.\nBcc: other@example.org", study_name="<i>研究</i>")
    outbox.send_due_messages()
    ana_client.post("/inbox/email/", {"is_muted": "yes"})
    post_comment("Muted.")

    outbox.send_due_messages()

    ((recipients, message),) = mail_server.messages
    assert recipients == ["ana@example.org"]
    assert message["Subject"] == "[Vokenlab] member commented on <i>研究</i>"
    assert message.get_content_type() == "text/plain"
    assert MARKUP in message.get_content()


@pytest.mark.parametrize(("is_active", "is_muted"), [(False, False), (True, True)])
def test_queued_email_is_discarded_for_disabled_recipient(admin, mail_server, is_active, is_muted):
    create_channel(admin, f"mailto://{mail_server.host}?from=lab@example.org", audience="personal")
    EmailAddress.objects.create(user=get_user("ana", Role.MEMBER), address="ana@example.org")
    post_comment("Hello.")
    assert Delivery.objects.count() == 1
    User.objects.filter(username="ana").update(is_active=is_active)
    EmailAddress.objects.update(is_muted=is_muted)

    outbox.send_due_messages()

    assert (mail_server.messages, Delivery.objects.count()) == ([], 0)


def test_line_break_in_title_adds_no_email_header(mail_server):
    message = transport.Message("Test", "a\r\nBcc: other@example.org", "", "http://127.0.0.1/")
    url = f"mailto://{mail_server.host}?from=lab@example.org"

    assert transport.send_message(url, message) == ""

    ((recipients, received),) = mail_server.messages
    assert (recipients, received["Bcc"]) == (["lab@example.org"], None)
    assert received["Subject"] == "[Vokenlab] a Bcc: other@example.org"


def test_chat_message_escapes_markup_and_disables_mentions(admin, webhook):
    create_channel(admin, f"mmost://{webhook.host}/{TOKEN}")
    post_comment(MARKUP)

    outbox.send_due_messages()

    (payload,) = webhook.messages
    assert r"\*y\* \[z\]\(" in payload["text"]
    assert "@channel" not in payload["text"] and "<!here" not in payload["text"]
    assert payload["text"].rpartition("\n")[2].startswith("http://127.0.0.1:")


@pytest.mark.parametrize(
    ("url", "expected_format"),
    [
        (f"discord://{'1' * 18}/{'a' * 64}", NotifyFormat.MARKDOWN),
        ("gchat://workspace/key/token", NotifyFormat.MARKDOWN),
        (f"slack://T1JJ3T3L2/A1BRTD4JD/{'a' * 24}", NotifyFormat.TEXT),
    ],
)
def test_hosted_chat_gets_the_format_in_which_text_is_escaped(url, expected_format):
    """Only formats the message, and sends nothing."""
    message = transport.Message("Reply", "*y*", "", "http://127.0.0.1/")

    title, body, body_format = transport._format_message(message, transport.create_service(url))

    assert (title, body_format) == ("Vokenlab: Reply", expected_format)
    assert body.startswith(r"\*y\*" if expected_format == NotifyFormat.MARKDOWN else "*y*")


def test_failing_channel_is_retried_a_bounded_number_of_times(admin, webhook):
    create_channel(admin, f"json://{webhook.host}/")
    webhook.status = 500
    post_comment("Hello.")

    for _ in range(2):
        outbox.send_due_messages()
    assert len(webhook.messages) == 1  # the retry is not due yet
    for _ in range(outbox.MAX_ATTEMPT_COUNT + 1):
        make_deliveries_due()
        outbox.send_due_messages()
    assert len(webhook.messages) == outbox.MAX_ATTEMPT_COUNT
    page = admin.get("/channels/").text
    assert "error=500" in page and "failing" in page

    webhook.status = 200
    admin.post("/channels/retry/")
    outbox.send_due_messages()
    assert Delivery.objects.get().state == "sent"


def test_concurrent_sender_skips_claimed_messages(admin, webhook, monkeypatch):
    create_channel(admin, f"json://{webhook.host}/")
    post_comment("First.", study_name="first")
    post_comment("Second.", study_name="second")
    send_message = transport.send_message

    def send_with_another_process(*arguments):
        monkeypatch.setattr(transport, "send_message", send_message)
        outbox.send_due_messages()
        return send_message(*arguments)

    monkeypatch.setattr(transport, "send_message", send_with_another_process)
    outbox.send_due_messages()

    assert len(webhook.messages) == 2


def test_hanging_channel_times_out_once_and_does_not_block_others(
    admin, webhook, mail_server, monkeypatch
):
    monkeypatch.setattr(transport, "SEND_TIMEOUT_SECONDS", 2)
    release = threading.Event()
    webhook.before_response = release.wait
    create_channel(admin, f"json://{webhook.host}/?rto=60")
    create_channel(admin, f"mailto://{mail_server.host}?from=lab@example.org", name="list")
    post_comment("First.", study_name="first")
    post_comment("Second.", study_name="second")

    outbox.send_due_messages()
    release.set()

    assert (len(webhook.messages), len(mail_server.messages)) == (1, 2)
    assert "did not answer within 2 seconds" in Delivery.objects.order_by("pk").first().error


def test_url_is_never_shown_or_logged(admin, webhook, monkeypatch):
    log = io.StringIO()  # `caplog` also captures the loggers that do not propagate
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(log)])

    def close_connection():
        raise ConnectionAbortedError

    url = f"json://user:pa%24%24@{webhook.host}/{TOKEN}"
    pages = [create_channel(admin, f"unknown://{TOKEN}").text]
    pages.append(create_channel(admin, url, audience="personal").text)
    assert "does not accept" in pages[0] and "needs a mailto://" in pages[1]
    create_channel(admin, url)
    channel_url = Channel.objects.get().get_absolute_url()
    admin.post(channel_url, {"name": "renamed", "url": "", "kinds": ["failed"]})
    assert Channel.objects.get(name="renamed").secret_url == url

    webhook.before_response = close_connection
    admin.post(f"{channel_url}test/")
    outbox.send_due_messages()

    assert Delivery.objects.get().state == "failed"  # a test is not retried
    assert "Connection aborted" in Delivery.objects.get().error
    pages += [admin.get("/channels/").text, admin.get(channel_url).text, log.getvalue()]
    assert "channel renamed failed" in log.getvalue()
    assert not any(TOKEN in page or "127.0.0.1" in page for page in pages)


def test_redact_url_covers_encoded_and_decoded_parts():
    url = f"mailtos://al:p%40s@{TOKEN}/a%20path?key=VALUE"
    text = f"p@s p%40s {TOKEN.lower()} /a path?key=VALUE failed"
    assert transport.redact_url(text, url) == "*** *** *** /***?key=*** failed"
