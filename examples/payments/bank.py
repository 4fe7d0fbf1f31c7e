"""The consumers' database. It refuses to apply a transfer twice, but takes transfers in any order."""

import sqlite3
from contextlib import closing
from pathlib import Path

SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE applied (position INTEGER PRIMARY KEY, id TEXT UNIQUE, account INTEGER, number INTEGER);
CREATE TABLE balances (account INTEGER PRIMARY KEY, cents INTEGER);
"""
RECORD = "INSERT INTO applied (id, account, number) VALUES (?, ?, ?) ON CONFLICT (id) DO NOTHING"
CREDIT = "INSERT INTO balances VALUES (?, ?) ON CONFLICT DO UPDATE SET cents = cents + excluded.cents"


def create(path: Path) -> None:
    with closing(sqlite3.connect(path)) as database:
        database.executescript(SCHEMA)


class Bank:
    def __init__(self, path: Path) -> None:
        self.database = sqlite3.connect(path, timeout=60)
        # A commit outlives its process even so. A real bank would sync, to outlive the machine.
        self.database.execute("PRAGMA synchronous = OFF")

    def apply(self, message_id: str, account: int, number: int, cents: int) -> bool:
        """Returns False, and changes nothing, if the transfer has been applied before."""
        with self.database:  # One transaction holds both the id and the work.
            is_new = self.database.execute(RECORD, (message_id, account, number)).rowcount == 1
            if is_new:
                self.database.execute(CREDIT, (account, cents))
        return is_new

    def history(self) -> list[tuple[int, int]]:
        """The account and number of each transfer, in the order of the commits."""
        return self.database.execute("SELECT account, number FROM applied ORDER BY position").fetchall()

    def balances(self) -> dict[int, int]:
        return dict(self.database.execute("SELECT account, cents FROM balances"))
