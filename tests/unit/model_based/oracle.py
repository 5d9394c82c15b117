"""What should be, and who wrote what is. It watches the servers, and reads none of Rowferry's records."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.support.memory.engine import REFUSED
from tests.unit.model_based.patches import FEW_DOCUMENTS
from tests.unit.model_based.stages import POISON

# The writer of what no job wrote.
LOADER = "loader"


class BrokenGuaranteeError(AssertionError):
    pass


def require(holds, guarantee):
    if not holds:
        raise BrokenGuaranteeError(guarantee)


def limit(documents):
    return max(documents / 2, FEW_DOCUMENTS)


class Shape(NamedTuple):
    """What a definition makes of a row."""

    columns: tuple
    has_text_key: bool
    edition: int

    def document(self, key, row):
        is_number = key.isdigit() and not self.has_text_key
        values = {name: row.get(name, name) for name in self.columns}
        return values | {
            "id": int(key) if is_number else key,
            "edition": f"{row['region']} {self.edition} {key}",
        }

    def fits(self, document):
        return without_own_fields(document) == self.document(str(document["id"]), document)


@dataclass
class Left:
    """Bounds on how many documents the last successful run left. They part after a crash or an overlap."""

    low: int = 0
    high: int = 0
    # The earlier loader's documents since then, which a take-over counts in.
    others: set = field(default_factory=set)


class Oracle:
    def __init__(self, database, stage):
        self._database = database
        self._stage = stage
        self._held, self._live = {}, None
        # By place and id.
        self.writers = defaultdict(dict)
        self.ever_held = set()
        # By place and job.
        self.left = defaultdict(Left)
        # By generation, the ids that have had a good row ever since it was made. Until it is first live.
        self._due = {}
        # Jobs, each with an id that it may have claimed without being the last to write it.
        self.claims = set()
        # Ids that a race may have left to any job, or to none.
        self.disputed = set()
        # Raised later, since the core must not catch them.
        self.broken = []
        # That of the job's files.
        self.edition = self.at_least = 0
        # What the last call wrote: places, ids and documents, with None for a deletion.
        self.writes = []

    @property
    def shape(self):
        return Shape(tuple(self._database.columns), self._database.has_text_key, self.edition)

    def rows(self, job, shape=None, table=None):
        """Return the job's rows as documents, by id."""
        shape = shape or self.shape
        return {
            self._stage.id_of(job, key): shape.document(key, row)
            for key, row in (self._database.rows if table is None else table).items()
            if row["region"] == job
        }

    def bad(self, job):
        return {id for id, row in self.rows(job).items() if is_bad(row)}

    def good(self, job):
        return self.rows(job).keys() - self.bad(job)

    def written_by(self, writer, place=None):
        return {id for id, by in self.writers[place or self._live].items() if by == writer}

    def copies_without_rows(self, job, place):
        """Return the ids of the job's documents there that have no row."""
        return self.written_by(job, place) - self.rows(job).keys()

    def is_guarded(self, job, place):
        """Whether an erasure may spare a generation: the key has a new type, and most of its ids are gone."""
        held, gone = len(self.written_by(job, place)), len(self.copies_without_rows(job, place))
        return self._database.has_text_key and (gone == held or gone > limit(held))

    def could_give(self, job, id):
        prefix = self._stage.id_of(job, "")
        return id.startswith(prefix) and (self._database.has_text_key or id.removeprefix(prefix).isdigit())

    def differences(self, job, shape=None):
        """Return the ids under which readers do not find what the job's rows say. Bad rows say nothing."""
        rows, live = self.rows(job, shape), self._stage.live()
        seen = self._stage.readable(live) if live else {}
        wrong = {
            id for id, row in rows.items() if not is_bad(row) and without_own_fields(seen.get(id, {})) != row
        }
        # A deletion that awaits a refresh has no writer any more.
        extra = {
            id
            for id in seen.keys() - rows.keys()
            if self.writers[live].get(id, seen[id].get("region")) == job
        }
        extra -= self.unsure(job)
        return wrong | extra if self._stage.deletes else wrong

    def unsure(self, job):
        """Return the ids that the job may have lost its record of."""
        return self.disputed | {id for claimant, id in self.claims if claimant != job}

    def see_rows_change(self):
        for due in self._due.values():
            due &= self.good(self._stage.jobs[0])

    def see_target_change(self, actor):
        """Note what one call did, or an outsider if `actor` is None. Return the jobs that lost ids to it."""
        places, robbed, self.writes = self._stage.places(), set(), []
        for place in places.keys() - self._held.keys() if actor else ():
            self._due[place] = self.good(actor.job)
        for place in places.keys() | self._held.keys():
            before, now, writers = self._held.get(place, {}), places.get(place, {}), self.writers[place]
            for id in before.keys() - now.keys():
                writer = writers.pop(id)
                self.writes.append((place, id, None))
                if actor:
                    self._see_deletion(actor, place, id, writer)
            for id in (id for id in now if now[id] is not before.get(id)):
                writer = actor.job if actor else LOADER
                robbed |= {writers.get(id)} - {writer}
                writers[id] = writer
                self.writes.append((place, id, now[id]))
                self.ever_held.add(id)
        self._held = {place: dict(documents) for place, documents in places.items()}
        was, self._live = self._live, self._stage.live()
        if actor and was != self._live:
            self._see_alias_move()
        return robbed & {*self._stage.jobs}

    def _see_deletion(self, actor, place, id, writer):
        actor.deleted.setdefault(place, set()).add(id)
        actor.deleted_by.add(actor.task)
        is_adopted = writer == LOADER and actor.asks("take_over") and self.could_give(actor.job, id)
        if not self._stage.deletes:
            self.broken.append(f"a target without `deletes` lost {id}")
        elif (actor.job, id) in self.claims or id in self.disputed:
            return
        elif writer != actor.job and (self._stage.has_generations or not is_adopted):
            self.broken.append(f"{actor.job} deleted what it did not write: {id}, of {writer}")

    def _see_alias_move(self):
        if self._live is None:
            self.broken.append("the alias leads nowhere")
        elif lacking := self._due.pop(self._live, set()) - self._stage.readable(self._live).keys():
            self.broken.append(f"the alias leads to a generation that lacks {sorted(lacking)}")


def is_bad(row):
    return row["value"] in (POISON, REFUSED)


def without_own_fields(document):
    return {name: value for name, value in document.items() if not name.startswith("rowferry_")}
