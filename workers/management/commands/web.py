import signal
from argparse import ArgumentParser
from typing import Any

from webapp.core import home
from webapp.core.commands import VokenlabCommand
from webapp.core.server import DEFAULT_PORT, create_web_server
from workers import notifier


class Command(VokenlabCommand):
    help = "Serve the pages and the API. Run it behind an HTTPS proxy, and set VOKENLAB_URL."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=DEFAULT_PORT)

    def handle(self, host: str, port: int, **options: Any) -> None:
        home.prepare_database()
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        notifier.start_notifier(notifier.WEB_INTERVAL_SECONDS)
        create_web_server(host, port).run()
