"""Notifications: the inbox, and their delivery by e-mail or chat."""
