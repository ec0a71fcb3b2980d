"""The template filter of the site header's unread count."""

from django import template

from webapp.accounts.models import User

register = template.Library()


@register.filter(name="unread_count")
def count_unread_notifications(user: User) -> int:
    return user.notifications.filter(is_read=False).count()
