"""Sign-in links, invitations, passwords and API tokens."""

import pytest
from django.core.management import call_command
from django.test import Client

from tests.support.database import create_signed_in_client, get_user
from tests.support.html_forms import parse_form_data
from webapp.accounts.links import create_sign_in_link, create_sign_in_url
from webapp.accounts.models import ApiToken, Link, Role, User
from webapp.core import home

pytestmark = pytest.mark.django_db

PASSWORD = "a long phrase of mine"
NEW_PASSWORD = "another long phrase"


def create_token(client, name):
    """Create an API token on the account page, and return its secret."""
    return client.post("/account/", {"token": name}, follow=True).context["token_secret"]


def get_api_status(token_secret):
    headers = {"Authorization": f"Bearer {token_secret}"}
    return Client().get("/api/studies", headers=headers).status_code


def test_sign_in_link_works_once():
    link = create_sign_in_link(get_user("admin"))
    first_client = Client()
    second_client = Client()

    assert first_client.post(link).status_code == 302
    assert second_client.post(link).status_code == 410
    assert first_client.get("/").status_code == 200
    assert second_client.get("/").status_code == 302


def test_loopback_link_signs_in_once_and_survives_previews():
    url = create_sign_in_url("http://localhost", get_user("admin"))
    Client().head(url)
    Client().get(url)

    response = Client().get(url, follow=True)

    assert response.context["user"] == get_user("admin")
    assert "set a password" in response.text
    assert Client().get(url).status_code == 410


def test_public_link_is_not_direct():
    url = create_sign_in_url("https://vokenlab.example.org", get_user("admin"))
    assert "?" not in url


def test_new_user_has_no_default_password():
    assert not get_user("admin").has_usable_password()


def test_invitation_sets_role_and_ignores_posted_role():
    invitation = create_signed_in_client("admin").post("/people/", {"role": "viewer"}, follow=True)
    form_data = {"username": "new", "password1": PASSWORD, "password2": PASSWORD}

    Client().post(invitation.context["link_url"], form_data | {"role": Role.ADMIN.value})

    assert User.objects.get(username="new").role == Role.VIEWER


def test_password_change_requires_old_password():
    client = Client()
    join_data = {"username": "new", "password1": PASSWORD, "password2": PASSWORD}
    client.post(create_sign_in_link(role=Role.VIEWER), join_data)
    form_data = {"new_password1": NEW_PASSWORD, "new_password2": NEW_PASSWORD}

    assert client.post("/account/", form_data).context["form"].errors

    client.post("/account/", form_data | {"old_password": PASSWORD})
    assert User.objects.get(username="new").check_password(NEW_PASSWORD)


def test_sign_in_is_blocked_after_ten_failures():
    user = get_user("member")
    user.set_password(PASSWORD)
    user.save()

    status_codes = [
        Client().post("/sign-in/", {"username": "member", "password": password}).status_code
        for password in ["wrong"] * 10 + [PASSWORD]
    ]

    assert status_codes[0] == 200
    assert status_codes[-1] == 429


def test_revoke_token_invalidates_only_that_token():
    client = create_signed_in_client("member")
    revoked_secret = create_token(client, "revoked")
    valid_secret = create_token(client, "valid")

    client.post(f"/account/tokens/{ApiToken.objects.get(name='revoked').pk}/revoke/")

    assert get_api_status(revoked_secret) == 401
    assert get_api_status(valid_secret) == 200


def test_deactivating_user_invalidates_token_and_session():
    client = create_signed_in_client("member")
    token_secret = create_token(client, "test")
    assert get_api_status(token_secret) == 200

    # Omitting the checkbox `active` deactivates the user.
    create_signed_in_client("admin").post(f"/people/{get_user('member').pk}/", {"role": "member"})

    assert get_api_status(token_secret) == 401
    assert client.get("/").status_code == 302


def test_link_preview_neither_signs_in_nor_uses_the_link():
    link = create_sign_in_link(get_user("member"))
    preview_client = Client()

    assert preview_client.head(link).status_code == 200
    assert "Choose a password" in preview_client.get(link).text
    assert preview_client.get("/").status_code == 302
    assert Client().post(link).status_code == 302


def test_link_sets_password_and_survives_an_invalid_one():
    link = create_sign_in_link(get_user("member"))
    client = Client()

    response = client.post(link, {"new_password1": PASSWORD, "new_password2": NEW_PASSWORD})
    assert response.context["form"].errors
    assert client.get("/").status_code == 302

    client.post(link, {"new_password1": PASSWORD, "new_password2": PASSWORD})
    assert get_user("member").check_password(PASSWORD)
    assert "old_password" in client.get("/account/").context["form"].fields


@pytest.mark.parametrize("form_data", [{"role": "viewer"}, {"username": "member"}])
def test_repeated_submission_and_reload_keep_one_valid_link(form_data):
    get_user("member")
    client = create_signed_in_client("admin")
    form_data = form_data | {"submission_id": client.get("/people/").context["submission_id"]}

    responses = [client.post("/people/", form_data, follow=True) for _ in range(2)]

    (link_url,) = {response.context["link_url"] for response in responses}
    assert responses[-1].redirect_chain == [("/people/", 302)]
    assert link_url not in client.get("/people/").text
    assert Link.objects.count() == 1
    assert Client().get(link_url).status_code == 200


def test_repeated_submission_creates_one_token_and_a_new_form_another():
    client = create_signed_in_client("member")

    for expected_count in (1, 2):
        (submission_id,) = parse_form_data(client.get("/account/"))["submission_id"]
        form_data = {"token": "laptop", "submission_id": submission_id}
        client.post("/account/", form_data)
        token_secret = client.post("/account/", form_data, follow=True).context["token_secret"]

        assert ApiToken.objects.count() == expected_count
        assert get_api_status(token_secret) == 200
        assert token_secret not in client.get("/account/").text


@pytest.mark.parametrize("reactivation", ["page", "command"])
def test_reactivation_revives_no_session_token_or_link(reactivation, monkeypatch):
    client = create_signed_in_client("member")
    admin_client = create_signed_in_client("admin")
    token_secret = create_token(client, "test")
    link = create_sign_in_link(get_user("member"))
    user_url = f"/people/{get_user('member').pk}/"

    if reactivation == "page":
        admin_client.post(user_url, {"role": "member"})
        admin_client.post(user_url, {"role": "member", "active": "on"})
    else:
        User.objects.filter(username="member").update(is_active=False)
        monkeypatch.setattr(home, "prepare_database", lambda: None)
        call_command("user", "member")

    assert get_user("member").is_active
    assert client.get("/").status_code == 302
    assert get_api_status(token_secret) == 401
    assert Client().get(link).status_code == 410
    assert admin_client.get("/").status_code == 200


def test_stale_sign_in_form_is_shown_again_with_a_valid_token():
    user = get_user("member")
    user.set_password(PASSWORD)
    user.save()
    client = Client(enforce_csrf_checks=True)
    stale_data = {"username": "member", "password": PASSWORD, "next": "/jobs/"}

    response = client.post("/sign-in/", stale_data)
    assert "The form had expired" in response.text
    assert client.get("/").status_code == 302

    form_data = parse_form_data(response) | {"password": PASSWORD}
    assert client.post("/sign-in/", form_data).url == "/jobs/"
    assert client.post("/sign-in/", stale_data).url == "/jobs/"
    assert client.post("/sign-in/", stale_data | {"next": "https://other.invalid/"}).url == "/"

    response = client.post("/account/", {"token": "test"})
    assert response.status_code == 403
    assert "This form has expired" in response.text
    assert not ApiToken.objects.exists()
