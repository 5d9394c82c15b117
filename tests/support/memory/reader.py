"""The engine in memory as the `engine` fixture, for tests of logic that no engine changes."""

import threading

from tests.support.engines import Engine
from tests.support.memory.engine import Cluster


class _LockedCluster(Cluster):
    """Serves one call at a time, since a follower's threads run freely here."""

    def __init__(self):
        super().__init__()
        self._lock = threading.RLock()

    def serve(self, call, name, changes):
        with self._lock:
            return call()


class MemoryEngine(Engine):
    type = "elasticsearch"

    def __init__(self):
        self._cluster = _LockedCluster()
        self.connection = self._cluster.connection

    def stored(self, name):
        return self._cluster.index(name).searchable

    def count(self, name):
        return len(self.stored(name))

    def form(self, id, document):
        return document

    def live(self, name):
        return self._cluster.aliases.get(name)

    def indexes(self, prefix):
        return sorted(name for name in self._cluster.indexes if name.startswith(prefix))
