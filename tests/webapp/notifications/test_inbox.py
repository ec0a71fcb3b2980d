"""The inbox, and the comments and reviews that fill it."""

from datetime import timedelta

import pytest
from django.db.models import F

from tests.support.database import create_signed_in_client, get_user, launch_toy_study
from tests.support.job_outcomes import finish_ready_jobs
from webapp.accounts.models import Role, User
from webapp.notifications.mentions import MentionParser
from webapp.notifications.models import Event, Notification
from webapp.reports.models import Comment, Review

pytestmark = pytest.mark.django_db


@pytest.fixture
def clients():
    return {name: create_signed_in_client(name, Role.MEMBER) for name in ("ana", "ben", "cho")}


@pytest.fixture
def study():
    study = launch_toy_study(owner="ana")
    finish_ready_jobs()
    return study


def post_comment(client, study, text, **target):
    client.post(f"/studies/{study.pk}/comments/", {"text": text, **target})
    return Comment.objects.latest("pk")


def list_titles(username):
    notifications = Notification.objects.filter(recipient__username=username).order_by("pk")
    return [str(notification) for notification in notifications]


@pytest.mark.parametrize(
    ("text", "expected_ids"),
    [
        ("@ana, @ana.b and (@BEN).", {1, 2, 3}),
        ("Thanks @ana.", {1}),
        ("请@ana看一下", {1}),
        ("@cho@example.org", {4}),
        ("ben@ana.org, https://example.org/@ben, @anaïs, @ana.c, @nobody", set()),
    ],
)
def test_mention_parser_matches_whole_usernames(text, expected_ids):
    usernames = ["ana", "ana.b", "ben", "cho@example.org"]
    users = [User(pk=pk, username=username) for pk, username in enumerate(usernames, start=1)]
    assert MentionParser(users).find_user_ids(text) == expected_ids


def test_comment_notifies_each_participant_once_and_never_its_author(clients, study):
    thread = post_comment(clients["ben"], study, "@cho and @ben: is this right?")
    clients["cho"].post(f"/comments/{thread.pk}/", {"text": "Yes, @ben."})

    assert list_titles("ana") == ["ben commented on toy", "cho replied on toy"]
    assert list_titles("ben") == ["cho mentioned you on toy"]
    assert list_titles("cho") == ["ben mentioned you on toy"]
    assert Notification.objects.get(recipient__username="cho").is_read  # by replying


def test_repeated_post_adds_one_comment_unless_it_is_much_later(clients, study):
    thread = post_comment(clients["ben"], study, "Why?")
    post_comment(clients["ben"], study, "Why?")
    for _ in range(2):
        clients["ben"].post(f"/comments/{thread.pk}/", {"text": "Why?"})
    assert (Comment.objects.count(), len(list_titles("ana"))) == (2, 2)

    post_comment(clients["ben"], study, "Why?", table="values")
    Comment.objects.update(created=F("created") - timedelta(minutes=2))
    post_comment(clients["ben"], study, "Why?")
    assert Comment.objects.count() == 4


def test_edit_notifies_only_newly_mentioned_users(clients, study):
    comment = post_comment(clients["ana"], study, "@ben draft")
    url = f"/comments/{comment.pk}/edit/"
    assert clients["ben"].post(url, {"text": "forged"}).status_code == 403

    clients["ana"].post(url, {"text": "@ben @cho final"})

    assert list_titles("ben") == list_titles("cho") == ["ana mentioned you on toy"]
    assert set(Event.objects.values_list("detail", flat=True)) == {"@ben @cho final"}
    assert "Edited" in clients["ben"].get(comment.get_absolute_url()).text


def test_deleted_comment_keeps_its_replies_and_leaves_no_text(clients, study):
    thread = post_comment(clients["ben"], study, "a private remark")
    clients["cho"].post(f"/comments/{thread.pk}/", {"text": "a reply"})
    delete_url = f"/comments/{thread.pk}/delete/"
    assert clients["ana"].post(delete_url).status_code == 403

    clients["ben"].post(delete_url)
    pages = clients["ana"].get(thread.get_absolute_url()).text + clients["ana"].get("/inbox/").text
    assert "a reply" in pages and "a private remark" not in pages

    reply_url = f"/comments/{thread.replies.get().pk}/delete/"
    referer = f"http://testserver/comments/{thread.pk}/"
    response = create_signed_in_client("admin").post(reply_url, headers={"Referer": referer})
    assert response["Location"] == study.get_absolute_url()
    assert not Comment.objects.exists() and not Notification.objects.exists()
    assert "already deleted" in clients["cho"].post(reply_url, follow=True).text


def test_thread_links_to_its_cell_and_offers_only_permitted_actions(clients, study):
    post_comment(clients["ben"], study, "Odd.", table="not a slug/")
    post_comment(clients["ben"], study, "High.", table="values", row="last", column="value")
    url = f"/studies/{study.pk}/review/"

    viewer_page = create_signed_in_client("viewer").get(url).text
    assert f"/studies/{study.pk}/tables/values/cell/?row=last&amp;column=value" in viewer_page
    author_page = clients["ben"].get(url).text
    for action in ('name="resolve"', "Delete</button>", "Edit</summary>"):
        assert action in author_page and action not in viewer_page


def test_threads_are_paginated_with_the_newest_on_the_first_page(clients, study):
    Comment.objects.bulk_create(
        Comment(study=study, owner=get_user("member"), text=f"[{index}]") for index in range(22)
    )
    url = f"/studies/{study.pk}/review/"

    first_page = clients["ana"].get(url).text
    assert first_page.index("[2]") < first_page.index("[21]") and "[1]" not in first_page
    assert "[1]" in clients["ana"].get(url, {"comments": 2}).text


def test_asking_again_keeps_the_answer_and_notifies_again(clients, study):
    snapshot_url = clients["ana"].post(f"/studies/{study.pk}/review/")["Location"]
    for _ in range(2):  # a double click
        clients["cho"].post(snapshot_url, {"reviewer": "ben"})
    for _ in range(2):
        clients["ben"].post(snapshot_url, {"changes": "", "note": "More seeds."})
    expected_answer = ["ben asked for changes to toy, snapshot 1"]
    assert list_titles("ana") == list_titles("cho") == expected_answer

    clients["ana"].post(snapshot_url, {"reviewer": "ben"})

    assert list_titles("ben") == [
        "cho asked you to review toy, snapshot 1",
        "ana asked you to review toy, snapshot 1",
    ]
    assert (Review.objects.get().state, Review.objects.get().note) == ("changes", "More seeds.")
    assert list(clients["ben"].get("/studies/?show=review").context["page"]) == [study]


def test_inbox_counts_opens_and_marks_only_notifications_of_the_user(clients, study):
    comments = [post_comment(clients["ben"], study, f"Remark {index}") for index in range(3)]
    first, second, _ = Notification.objects.order_by("pk")

    def list_unread():
        page = clients["ana"].get("/inbox/?show=unread").context["page"]
        return [notification.event.detail for notification in page]

    clients["ben"].get(first.get_absolute_url())
    clients["ben"].post(f"/inbox/read/?through={second.pk}")
    assert '"unread-count">3<' in clients["ana"].get("/studies/").text

    assert clients["ana"].get(first.get_absolute_url()).url == comments[0].get_absolute_url()
    assert list_unread() == ["Remark 2", "Remark 1"]
    clients["ana"].post(f"/inbox/read/?through={second.pk}")
    clients["ana"].post(first.get_absolute_url(), {"is_read": "no"})
    assert list_unread() == ["Remark 2", "Remark 0"]
