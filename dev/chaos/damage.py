"""What someone else does to the engine. Each method tells whether there was anything to damage."""

from contextlib import suppress
from itertools import count
from random import Random

from dev.chaos.site import PRODUCTS, Site

FIRST_ORPHAN = 9_000_000
MOST_DELETED = 3


class Damage:
    def __init__(self, site: Site, random: Random) -> None:
        # Readers may miss these ids until a run has visited every key.
        self.deleted: set[str] = set()
        self._site, self._engine, self._random = site, site.engine, random
        self._orphans = count(FIRST_ORPHAN)
        self._blocked: list[str] = []

    def delete_documents(self, index: str) -> bool:
        candidates = [str(id) for id in self._random.sample(range(1, PRODUCTS), 100)]
        victims = self._held(index, candidates)[:MOST_DELETED]
        if index == self._site.live():
            self.deleted.update(victims)
        for id in victims:
            if self._engine.type == "solr":
                self._engine.delete(index, id)
            else:
                self._engine.call("DELETE", f"/{index}/_doc/{id}", refresh="true")
        return bool(victims)

    def overwrite_document(self, index: str, ids: list[str]) -> bool:
        if held := self._held(index, ids):
            self._forge(index, self._random.choice(held))
        return bool(held)

    def add_orphan(self, index: str) -> bool:
        self._forge(index, str(next(self._orphans)))
        return True

    def drop_ledger(self) -> bool:
        if is_there := bool(self._engine.indexes(self._site.ledger)):
            self._engine.drop(self._site.ledger)
        return is_there

    def lose_position(self) -> bool:
        live = self._site.live()
        if is_there := bool(self._engine.note(live, "rowferry_position")):
            self._engine.overwrite_note(live, "rowferry_position", None)
        return is_there

    def lose_state(self) -> bool:
        self._engine.overwrite_note(self._site.live(), "rowferry", None)
        return True

    def drop_live(self) -> bool:
        self._engine.drop(self._site.live())
        return True

    def remove_alias(self) -> bool:
        self._engine.unalias(self._site.name)
        return True

    def block_live(self) -> bool:
        return self._block(self._site.live())

    def block_previous(self) -> bool:
        return self._block(self._site.previous())

    def lift_blocks(self) -> None:
        while self._blocked:
            with suppress(AssertionError):  # it was pruned
                self._engine.block(self._blocked.pop(), is_on=False)

    def _block(self, index: str | None) -> bool:
        if not index or index in self._blocked:
            return False
        self._engine.block(index)
        self._blocked.append(index)
        return True

    def _held(self, index: str, ids: list[str]) -> list[str]:
        if self._engine.type == "solr":
            answer = self._engine.call("GET", f"/solr/{index}/get", ids=",".join(ids), fl="id")
            return [document["id"] for document in answer["response"]["docs"]]
        answer = self._engine.call("POST", f"/{index}/_mget", {"ids": ids}, _source="false")
        return [document["_id"] for document in answer["docs"] if document.get("found")]

    def _forge(self, index: str, id: str) -> None:
        fields = {"name": "Forged"}
        if self._engine.type == "solr":
            self._engine.put(index, id, fields)
        else:
            # Under its own name, an index that was just pruned would be made again.
            self._engine.call(
                "PUT", f"/{index}_write/_doc/{id}", fields, require_alias="true", refresh="true"
            )
