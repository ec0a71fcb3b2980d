from importlib import import_module

from django.apps import AppConfig


class DashboardConfig(AppConfig):
    name = "webapp.dashboard"

    def ready(self) -> None:
        import_module("webapp.dashboard.signals")
