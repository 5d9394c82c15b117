"""Numbered commits with a record of their times, by which a document shows how fresh it is."""

import re
import threading
from contextlib import AbstractContextManager, closing, suppress
from datetime import UTC, datetime
from enum import StrEnum
from itertools import count
from random import Random
from typing import Any, NamedTuple

import MySQLdb
from MySQLdb.constants.ER import LOCK_DEADLOCK
from psycopg.errors import DeadlockDetected
from tenacity import retry, retry_if_exception

from dev.chaos.background import in_background
from dev.chaos.databases.base import REFUSALS
from dev.chaos.site import Site
from dev.seed.database import connect

# The shop's writer never picks a negative key.
BRAND, PRODUCT, FIRST_SUCCESSOR = -1, -50, -1000
# In a column that no job reads. It makes a transaction of all products too large for the follower to hold.
PADDING_BYTES = 10_000
PAUSE_SECONDS = 0.5
# The most pauses between the arrival of a large change and the next one.
MAX_RESTS = 60
_STAMP = re.compile(r"Stamp (\w+) (\d+)")


class Subject(StrEnum):
    """What a commit stamps. Each replaces all earlier stamps of its subject."""

    PRODUCT = "product"
    # A new product, for which the one before it is deleted.
    SUCCESSOR = "successor"
    # Most products have this brand, so it is a fan-out.
    BRAND = "brand"
    # Every product, in one large transaction.
    ALL = "all"


_SMALL, _LARGE = (Subject.PRODUCT, Subject.SUCCESSOR), (Subject.BRAND, Subject.ALL)
_STATEMENTS = {
    Subject.PRODUCT: [f"UPDATE product SET name = %(stamp)s WHERE id = {PRODUCT}"],
    Subject.SUCCESSOR: [
        f"DELETE FROM product WHERE id <= {FIRST_SUCCESSOR}",
        "INSERT INTO product (id, sku, name, list_price)"
        f" VALUES ({FIRST_SUCCESSOR} - %(number)s, 'successor', %(stamp)s, 1)",
    ],
    Subject.BRAND: [f"UPDATE brand SET name = %(stamp)s WHERE id = {BRAND}"],
    Subject.ALL: [
        f"UPDATE product SET name = %(stamp)s, padding = RPAD(%(stamp)s, {PADDING_BYTES}, '.') WHERE id > 0",
    ],
}


class Commit(NamedTuple):
    subject: Subject
    number: int
    # When the server had acknowledged it.
    at: datetime


def _is_deadlock(error: BaseException) -> bool:
    if isinstance(error, MySQLdb.OperationalError):
        return bool(error.args[0] == LOCK_DEADLOCK)
    return isinstance(error, DeadlockDetected)


class Stamper:
    """A second writer. A commit whose answer is lost stays out of its record."""

    def __init__(self, site: Site, seed: int) -> None:
        self._site, self._random = site, Random(seed)
        self._numbers = count(1)
        self._turn = threading.Lock()
        self.commits: list[Commit] = []
        # The latest claim of `status`. No large change is piled on one that has yet to arrive.
        self.fresh_as_of = datetime.now(UTC)

    def prepare(self) -> None:
        site = self._site
        site.sql("ALTER TABLE product ADD padding TEXT")
        site.database.note_showings()
        site.sql("INSERT INTO brand (id, name) VALUES (%s, 'New')", BRAND)
        site.sql("INSERT INTO product (id, sku, name, list_price) VALUES (%s, 'stamped', 'New', 1)", PRODUCT)
        site.sql("UPDATE product SET brand_id = %s WHERE id > 0 AND MOD(id, 10) > 0", BRAND)
        for subject in Subject:
            self.stamp(subject)

    def stamp(self, subject: Subject) -> Commit:
        with self._turn:
            number = next(self._numbers)
            values = {"stamp": f"Stamp {subject} {number}", "number": number}
            settings = self._site.database.compression(number % 2 == 1) if subject is Subject.ALL else []
            self.commit(*settings, *_STATEMENTS[subject], values=values)
            self.commits.append(Commit(subject, number, datetime.now(UTC)))
            return self.commits[-1]

    @retry(retry=retry_if_exception(_is_deadlock))
    def commit(self, *statements: str, values: dict[str, Any] | None = None) -> None:
        with closing(connect(self._site.shop)) as database:
            for statement in statements:
                database.cursor().execute(statement, values)
            database.commit()

    def shown_since(self, moment: datetime) -> set[str]:
        """The products that were hidden, and have become active again since then."""
        found = self._site.sql("SELECT id FROM product WHERE shown_at > %s", moment.replace(tzinfo=None))
        return {str(id) for (id,) in found}

    def running(self) -> AbstractContextManager[None]:
        return in_background(self._stamp_until)

    def _stamp_until(self, stop: threading.Event) -> None:
        # It rests as long as it was behind, or a busy machine would deliver nothing but large changes.
        rests = 0
        while not stop.wait(PAUSE_SECONDS):
            is_behind = any(one.subject in _LARGE and one.at > self.fresh_as_of for one in self.commits)
            rests = min(rests + 1, MAX_RESTS) if is_behind else max(rests - 1, 0)
            subject = self._random.choice(_SMALL if rests else _SMALL * 2 + _LARGE)
            with suppress(*REFUSALS):  # the server restarts
                self.stamp(subject)


def numbers_of(subject: Subject, documents: dict[str, dict[str, Any]]) -> dict[str, int]:
    """The number in each document that bears a stamp of this subject."""
    field = "brand" if subject is Subject.BRAND else "name"
    found = {id: _STAMP.fullmatch(document.get(field) or "") for id, document in documents.items()}
    return {id: int(stamp[2]) for id, stamp in found.items() if stamp and stamp[1] == subject}


def missing(commits: list[Commit], before: datetime, documents: dict[str, dict[str, Any]]) -> list[str]:
    """Where the documents lack a commit that was made before that time."""
    latest = {commit.subject: commit for commit in commits if commit.at < before}
    return [
        f"{id} bears {subject} {number}, but {commit.number} was committed at {commit.at:%T.%f}"
        for subject, commit in latest.items()
        for id, number in numbers_of(subject, documents).items()
        if number < commit.number
    ]
