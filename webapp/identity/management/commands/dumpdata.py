from typing import Any

from django.core.management.commands import dumpdata

# The apps whose rows users have stored. The home id is not among them: `loaddata` assigns one.
DATA_APPS = (
    "accounts",
    "corpora",
    "jobs",
    "studies",
    "reports",
    "projects",
    "sharing",
    "outside",
    "bundles",
    "dashboard",
    "notifications",
)


class Command(dumpdata.Command):
    """Django's `dumpdata`, which always includes `DATA_APPS`, so that a move loses no row."""

    def handle(self, *app_labels: str, **options: Any) -> None:
        super().handle(*dict.fromkeys([*DATA_APPS, *app_labels]), **options)
