"""What an import has done with each image so far, by file key and by content digest."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path

from ml_core.core.images import ImageErrorReason

# The index of a stored image, or the reason why the image was not stored.
StoreResult = int | ImageErrorReason


def compute_digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


class ResultCache:
    """Store results by file key or content digest.

    They are in a database because a dict of 11 million names would take gigabytes.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    @classmethod
    def create(cls) -> "ResultCache":
        """Return an empty cache in a temporary file."""
        connection = sqlite3.connect("")
        connection.execute("CREATE TABLE results (key PRIMARY KEY, result) WITHOUT ROWID")
        return cls(connection)

    @classmethod
    def open_copy(cls, path: Path) -> "ResultCache":
        """Open the file that `save_copy` wrote, read-only, for one thread at a time."""
        uri = f"{path.absolute().as_uri()}?immutable=1"
        return cls(sqlite3.connect(uri, uri=True, check_same_thread=False))

    def save_copy(self, path: Path) -> None:
        self._connection.commit()
        with closing(sqlite3.connect(path)) as target:
            self._connection.backup(target)

    def get_result(self, key: str | bytes) -> StoreResult | None:
        row = self._connection.execute("SELECT result FROM results WHERE key = ?", [key]).fetchone()
        if row is None:
            return None
        (result,) = row
        return result if isinstance(result, int) else ImageErrorReason(result)

    def add_result(self, key: str | bytes, result: StoreResult) -> None:
        self._connection.execute("INSERT INTO results VALUES (?, ?)", [key, result])

    def close(self) -> None:
        self._connection.close()
