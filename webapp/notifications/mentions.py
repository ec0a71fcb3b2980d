"""Finding @mentions of known users in a text."""

import re
from collections.abc import Iterable

from webapp.accounts.models import User

# Only Latin letters continue a username, since Chinese and Thai put no space around a mention.
NAME_CHARACTERS = r"A-Za-z0-9_À-ɏ"


class MentionParser:
    """Matches `@username` in any letter case, but not as a part of an e-mail address."""

    def __init__(self, users: Iterable[User]) -> None:
        longest_first = sorted(users, key=lambda user: -len(user.username))
        self._users_by_name = {user.username: user for user in longest_first}
        names = "|".join(map(re.escape, self._users_by_name))
        self.pattern = re.compile(
            rf"(?<![{NAME_CHARACTERS}/])@({names})(?![.@+-]?[{NAME_CHARACTERS}])", re.IGNORECASE
        )

    @property
    def usernames(self) -> list[str]:
        return sorted(self._users_by_name)

    def find_user_ids(self, text: str) -> set[int]:
        """Return the mentioned users. A name in its exact case excludes those that differ by it."""
        user_ids = set()
        for name in self.pattern.findall(text):
            if name in self._users_by_name:
                user_ids.add(self._users_by_name[name].pk)
                continue
            for username, user in self._users_by_name.items():
                if username.casefold() == name.casefold():
                    user_ids.add(user.pk)
        return user_ids


def create_mention_parser() -> MentionParser:
    return MentionParser(User.objects.filter(is_active=True).only("username"))
