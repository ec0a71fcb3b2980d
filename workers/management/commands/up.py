import threading
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from ml_core.errors import UserError
from webapp.accounts.links import create_sign_in_url, get_acting_user
from webapp.accounts.models import User
from webapp.core import home
from webapp.core.commands import VokenlabCommand
from webapp.core.server import DEFAULT_PORT, create_web_server
from webapp.jobs.models import INTERACTIVE_QUEUE
from webapp.studies.sample import launch_samples
from workers import notifier
from workers.pool import WorkerPool, build_worker_commands


class Command(VokenlabCommand):
    help = "Start the web server on 127.0.0.1 and the workers, and print a sign-in link."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=DEFAULT_PORT)
        parser.add_argument(
            "--no-sample", action="store_true", help="do not launch the sample studies"
        )

    def handle(self, port: int, no_sample: bool, **options: Any) -> None:
        server = create_web_server("127.0.0.1", port)
        home.prepare_database()
        user = get_acting_user()
        threading.Thread(target=server.run, daemon=True).start()
        notifier.start_notifier(notifier.WEB_INTERVAL_SECONDS)
        sign_in_url = create_sign_in_url(f"http://127.0.0.1:{server.effective_port}", user)
        self._print_status(f"Sign in: {sign_in_url}")

        commands = build_worker_commands(["gpu", "cpu", INTERACTIVE_QUEUE])
        with suppress(KeyboardInterrupt), WorkerPool(commands) as pool:
            if not no_sample:
                threading.Thread(target=self._launch_samples, args=[user], daemon=True).start()
            try:
                pool.monitor_processes()
            finally:
                self._print_status("Stopping. Running jobs save a checkpoint first.")

    def _launch_samples(self, owner: User) -> None:
        try:
            launch_samples(owner)
        except UserError as error:
            self._print_status(
                "The sample studies were not launched, and the next start will retry. "
                f"{error.format_message()}"
            )

    def _print_status(self, message: str) -> None:
        self.stdout.write(message)
        self.stdout.flush()
