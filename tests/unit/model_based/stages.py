"""The four kinds of target, as their readers and their other writers see them."""

from rowferry.job.loader import parse_job
from tests.support.connections import LocalConnections
from tests.support.memory.engine import Cluster, Index, Variables
from tests.support.memory.table import Table

NAME = "items"
# Each job delivers the rows of the region that it is named after.
EU, US = "eu", "us"
# The step raises for a row with this value.
POISON = "poison"


def step(documents):
    if any(document["value"] == POISON for document in documents):
        raise ValueError("bad row")
    return documents


class Stage:
    """A target's documents lie in places: the generations of an alias, or else only one."""

    jobs = (EU, US)
    deletes = True
    has_generations = False
    # Whether a job claims a key before it writes the row.
    has_claims = False

    def __init__(self, server, target):
        self.server = server
        self._target = {"conn_id": "target", "name": NAME, **target}

    def define(self, job, edition, at_least=0, **settings):
        source = {"conn_id": "source", "table": "t", "where": f"region = '{job}'", "binlog": True}
        template = self.id_of(job, "{id}")
        target = self._target | ({} if template == "{id}" else {"id": template})
        target |= {"checks": [{"query": "*:*", "at_least": at_least}]} if at_least else {}
        marked = {"into": "edition", "fields": ["region", "id"], "separator": f" {edition} "}
        steps = [{"python": f"{__name__}:step"}, {"concat": marked}]
        settings |= {"splits": 2, "page_size": 3}
        return parse_job({"source": source, "transform": steps, "target": target, **settings}, job)

    def connections(self, database):
        connections = LocalConnections(source=database.connection, target=self.server.connection)
        connections.shelved = Variables(self.server)
        return connections

    def id_of(self, job, key):
        return key

    def live(self):
        """Name the place that readers read, if there is one."""
        return NAME

    def refresh(self):
        """Do what an engine does by itself after a while."""


class _Search(Stage):
    def __init__(self, **target):
        super().__init__(Cluster(), {"type": "elasticsearch", **target})

    def places(self):
        indexes = self.server.indexes
        return {name: indexes[name].documents for name in indexes if not name.endswith("ledger")}

    def readable(self, place):
        return self.server.indexes[place].searchable

    def refresh(self):
        for index in self.server.indexes.values():
            index.refresh()


class Generations(_Search):
    jobs = (EU,)
    has_generations = True

    def live(self):
        return self.server.aliases.get(NAME)

    def plant(self, id, document):
        """Write to the index that had the name before the job."""
        index = self.server.indexes.setdefault("earlier", Index())
        self.server.aliases.setdefault(NAME, "earlier")
        index.put(id, document)
        index.refresh()

    def damages(self):
        cluster, live = self.server, self.server.indexes.get(self.live(), Index())
        return [cluster.aliases, live.meta, live.documents]


class InPlace(_Search):
    def __init__(self):
        super().__init__(in_place=True)
        self._index = self.server.indexes[NAME] = Index()

    def id_of(self, job, key):
        return f"{job}-{key}"

    def plant(self, id, document):
        self._index.put(id, document)
        self._index.searchable[id] = document

    def damages(self):
        return [self.server.variables, self._index.documents]


class Mirror(Stage):
    has_claims = True

    def __init__(self):
        super().__init__(Table(), {"type": "table", "deletes": self.deletes})

    def places(self):
        return {NAME: self.server.rows}

    def readable(self, place):
        return self.server.rows

    def plant(self, id, document):
        self.server.rows[id] = document

    def damages(self):
        return [self.server.states, self.server.rows]


class Export(Mirror):
    deletes = has_claims = False


STAGES = {"generations": Generations, "in_place": InPlace, "mirror": Mirror, "export": Export}
