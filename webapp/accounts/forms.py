"""The forms that accept an invitation or a sign-in link."""

from typing import Any

from django.contrib.auth.forms import SetPasswordForm, UserCreationForm

from webapp.accounts.models import User


class JoinForm(UserCreationForm):
    """Creates the user of an invitation. The role comes from the invitation, not the form."""

    class Meta:
        model = User
        fields = ["username"]


class LinkPasswordForm(SetPasswordForm):
    """A password for the user of a sign-in link. It is valid with both fields empty."""

    def __init__(self, user: User, data: Any) -> None:
        super().__init__(user, data, empty_permitted=True, use_required_attribute=False)
