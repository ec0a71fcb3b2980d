from django.urls import path

from webapp.notifications import channel_views, inbox_views

urlpatterns = [
    path("inbox/", inbox_views.show_inbox, name="inbox"),
    path("inbox/count/", inbox_views.show_unread_count, name="unread-count"),
    path("inbox/read/", inbox_views.mark_all_read, name="mark-all-read"),
    path("inbox/email/", inbox_views.mute_email, name="mute-email"),
    path("inbox/<int:pk>/", inbox_views.open_notification, name="notification"),
    path("channels/", channel_views.list_channels, name="channels"),
    path("channels/new/", channel_views.edit_channel, name="new-channel"),
    path("channels/retry/", channel_views.retry_deliveries, name="retry-deliveries"),
    path("channels/<int:pk>/", channel_views.edit_channel, name="channel"),
    path("channels/<int:pk>/test/", channel_views.send_test_message, name="test-channel"),
    path("channels/<int:pk>/delete/", channel_views.delete_channel, name="delete-channel"),
]
