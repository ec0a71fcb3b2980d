from argparse import ArgumentParser
from typing import Any

from webapp.accounts.activation import set_user_active
from webapp.accounts.links import create_sign_in_url, ensure_user
from webapp.accounts.models import Role, User
from webapp.core import home
from webapp.core.commands import VokenlabCommand
from webapp.core.server import get_site_url


class Command(VokenlabCommand):
    help = "Print a one-time sign-in link for a user, creating the user if necessary."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument(
            "--role", choices=Role.labels, help="by default member, or admin for the first user"
        )

    def handle(self, name: str, role: str | None, **options: Any) -> None:
        home.prepare_database()
        default_role = Role.MEMBER if User.objects.exists() else Role.ADMIN
        user = ensure_user(name, default_role)
        if role:
            user.role = Role[role.upper()]
            user.save(update_fields=["role"])
        set_user_active(user, True)
        self.stdout.write(create_sign_in_url(get_site_url(), user))
