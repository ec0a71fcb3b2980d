"""The admin's forms for channels and for people's e-mail addresses."""

from typing import Any

from django import forms
from django.db import transaction

from ml_core.errors import UserError
from webapp.accounts.models import User
from webapp.notifications.models import Audience, Channel, EmailAddress, EventKind

MAX_URL_LENGTH = 2000
KIND_CHOICES = [(kind.value, kind.label) for kind in EventKind if kind != EventKind.TEST]


class ChannelForm(forms.ModelForm):
    """Creates or edits a channel. The stored URL is never a field's value."""

    url = forms.CharField(
        label="Apprise URL",
        max_length=MAX_URL_LENGTH,
        widget=forms.PasswordInput(attrs={"autocomplete": "new-password"}),
        help_text="It is not shown again.",
    )
    kinds = forms.MultipleChoiceField(
        label="Events",
        choices=KIND_CHOICES,
        widget=forms.CheckboxSelectMultiple,
        required=False,
        help_text="With none, the channel is paused.",
    )
    field_order = ["name", "url", "audience", "kinds"]

    class Meta:
        model = Channel
        fields = ["name", "audience", "kinds"]
        labels = {"audience": "Sends to"}
        widgets = {"audience": forms.RadioSelect}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            self.fields["url"].required = False
            self.fields["url"].help_text = "Leave it empty to keep the stored URL."
            # Its queued messages are addressed for this audience.
            self.fields["audience"].disabled = True
        else:
            self.initial["kinds"] = [kind for kind, _ in KIND_CHOICES]

    def clean(self) -> None:
        from webapp.notifications import transport  # only this form needs Apprise in a request

        super().clean()
        if "url" not in self.cleaned_data:
            return
        secret_url = self.cleaned_data["url"] or self.instance.secret_url
        try:
            service = transport.create_service(secret_url)
        except UserError as error:
            self.add_error("url", error.format_message())
            return
        is_personal = self.cleaned_data.get("audience") == Audience.PERSONAL
        if is_personal and not transport.is_email_service(service):
            self.add_error("url", "Sending to each person needs a mailto:// or mailtos:// URL.")
        self.instance.secret_url = secret_url
        self.instance.service_name = str(service.service_name)


class EmailAddressesForm(forms.Form):
    """Has one address field for each active user."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        addresses = {address.user_id: address for address in EmailAddress.objects.all()}
        self._users_by_field_name = {}
        for user in User.objects.filter(is_active=True).order_by("username"):
            stored = addresses.get(user.pk)
            field_name = f"address_{user.pk}"
            self._users_by_field_name[field_name] = user
            self.fields[field_name] = forms.EmailField(
                label=user.username,
                required=False,
                max_length=254,
                initial=stored.address if stored else "",
                help_text="Has turned e-mail off." if stored and stored.is_muted else "",
            )

    @transaction.atomic
    def save(self) -> None:
        for field_name in self.changed_data:
            user = self._users_by_field_name[field_name]
            address = self.cleaned_data[field_name]
            if address:
                EmailAddress.objects.update_or_create(user=user, defaults={"address": address})
            elif field_name in self.data:  # a stale form lacks the fields of newer users
                EmailAddress.objects.filter(user=user).delete()
