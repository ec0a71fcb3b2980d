"""The admin's pages: channels, people's e-mail addresses and the outbox."""

from django.contrib import messages
from django.db import IntegrityError, transaction
from django.db.models import OuterRef, Subquery
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.debug import sensitive_post_parameters

from webapp.accounts.access import ADMIN, Request, allow
from webapp.core.pagination import paginate_rows
from webapp.notifications import outbox
from webapp.notifications.forms import ChannelForm, EmailAddressesForm
from webapp.notifications.models import Channel, Delivery, DeliveryState
from webapp.notifications.publishing import queue_test_message

OUTBOX_PAGE_SIZE = 20


@allow(get=ADMIN, post=ADMIN)
def list_channels(request: Request) -> HttpResponse:
    """Show the channels, the addresses and the outbox. A POST saves the addresses."""
    address_form = EmailAddressesForm(request.POST or None)
    if address_form.is_valid():
        address_form.save()
        messages.success(request, "The addresses are saved.")
        return redirect("channels")

    attempted = Delivery.objects.filter(channel=OuterRef("pk")).exclude(
        state=DeliveryState.PENDING, error=""
    )
    last_error = Subquery(attempted.order_by("-pk").values("error")[:1])
    deliveries = Delivery.objects.select_related("event", "channel", "email_address")
    if request.GET.get("show") == "errors":
        deliveries = deliveries.exclude(error="")
    channels = Channel.objects.defer("secret_url").annotate(last_error=last_error)
    context = {
        "channels": channels.order_by("name"),
        "address_form": address_form,
        "page": paginate_rows(request, deliveries.order_by("-pk"), OUTBOX_PAGE_SIZE),
        "has_pending": Delivery.objects.filter(state=DeliveryState.PENDING).exists(),
        "failed_count": Delivery.objects.filter(state=DeliveryState.FAILED).count(),
        "max_attempt_count": outbox.MAX_ATTEMPT_COUNT,
    }
    return render(request, "notifications/channels.html", context)


@allow(get=ADMIN, post=ADMIN)
@sensitive_post_parameters("url")
def edit_channel(request: Request, pk: int | None = None) -> HttpResponse:
    """Create a channel, or edit the channel `pk`."""
    channel = None if pk is None else get_object_or_404(Channel, pk=pk)
    form = ChannelForm(request.POST or None, instance=channel)
    if form.is_valid():
        try:
            with transaction.atomic():
                channel = form.save()
        except IntegrityError:  # a concurrent request took the name after validation
            form.add_error("name", "A channel with this name already exists.")
        else:
            messages.success(request, f"{channel} is saved. Send a test to check it.")
            return redirect("channels")
    return render(request, "notifications/channel.html", {"form": form, "channel": channel})


@allow(post=ADMIN)
def send_test_message(request: Request, pk: int) -> HttpResponse:
    channel = get_object_or_404(Channel, pk=pk)
    queue_test_message(channel, request.user)
    messages.success(request, f"A test for {channel} is queued. The outbox shows its result.")
    return redirect("channels")


@allow(post=ADMIN)
def delete_channel(request: Request, pk: int) -> HttpResponse:
    Channel.objects.filter(pk=pk).delete()
    messages.success(request, "The channel is deleted, with its queued messages.")
    return redirect("channels")


@allow(post=ADMIN)
def retry_deliveries(request: Request) -> HttpResponse:
    retried_count = outbox.retry_failed_deliveries()
    messages.success(request, f"Messages queued again: {retried_count:,}.")
    return redirect("channels")
