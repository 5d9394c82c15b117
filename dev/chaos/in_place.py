"""The job's documents in an index that a team made, beside the neighbours'."""

import json
from pathlib import Path
from typing import Any

from dev.chaos.faults import IN_PLACE
from dev.chaos.gate import Gate
from dev.chaos.neighbours import LISTS, SharedSite
from dev.chaos.servers import Server
from dev.chaos.site import PROBES
from dev.chaos.variables import Variables
from tests.support import existing
from tests.support.engines import open_engine

PREFIX = "product-"
OWNER = "rowferry_owner"
_FIELDS = ("sku", "name", "brand", *LISTS)


class InPlaceSite(SharedSite):
    shares, prefix = IN_PLACE, PREFIX

    def __init__(self, label: str, source: Server, target: Server, home: Path) -> None:
        super().__init__(label, source, target, home)
        self.engine = open_engine(target.kind, target.connection)
        self.proxy = Gate(target.connection)
        self.job |= {"target": self._target(PREFIX), "transform": [{"rename": {"id": "n"}}]}
        self._variables = Variables(home)
        self._versions: dict[str, int] = {}

    def ferry(self, *, is_exposed: bool = False) -> Any:
        ferry = super().ferry(is_exposed=is_exposed)
        ferry.connections.shelved = self._variables
        return ferry

    def rejects(self) -> set[str]:
        keys = [key for key in self._variables.of_job(self.name) if key.endswith(".rejects")]
        return {
            id.removeprefix(PREFIX) for key in keys for id in json.loads(self._variables.get(key) or "{}")
        }

    def left_behind(self) -> list[str]:
        return [f"index {name}" for name in self.engine.indexes(self.name) if name != self.name]

    def harmed_neighbours(self) -> list[str]:
        """A document that was deleted and put back, or written unchanged, has a new version too."""
        now = versions(self.engine, self.name, list(self.neighbours))
        return [id for id in self.neighbours if now.get(id) != self._versions[id]]

    def lose_state(self) -> bool:
        for key in (keys := self._variables.of_job(self.name)):
            self._variables.delete(key)
        return bool(keys)

    def tag(self) -> str:
        """What marks a document as the job's."""
        id = PREFIX + PROBES[0]
        if self.engine.type != "solr":
            return str(self.engine.call("GET", f"/{self.name}/_doc/{id}")["_source"][OWNER])
        answer = self.engine.call("GET", f"/solr/{self.name}/select", q=f'id:"{id}"', fl=OWNER)
        return str(answer["response"]["docs"][0][OWNER])

    def _create(self, names: dict[str, str]) -> None:
        types = {field: "long" if field == "stars" else "string" for field in _FIELDS}
        lines = [
            f'<field name="{field}" type="{type}" multiValued="{json.dumps(field in LISTS)}"/>'
            for field, type in types.items()
        ]
        existing.create(self.engine, self.name, lines="\n".join(lines))
        if self.engine.type != "solr":
            mapped = {field: {"type": type.replace("string", "keyword")} for field, type in types.items()}
            self.engine.call("PUT", f"/{self.name}/_mapping", {"properties": mapped})
        existing.load(self.engine, self.name, names)

    def _neighbours_target(self) -> dict[str, Any]:
        return self._target("card-")

    def _watch(self) -> None:
        self._versions = versions(self.engine, self.name, list(self.neighbours))

    def _stored(self) -> dict[str, dict[str, Any]]:
        return dict(self.engine.documents(self.name))

    def _target(self, prefix: str) -> dict[str, Any]:
        ends = {"type": self.engine.type, "conn_id": self.name, "name": self.name}
        return ends | {"in_place": True, "id": prefix + "{id}"}


def versions(engine: Any, index: str, ids: list[str]) -> dict[str, int]:
    """Of those documents that are there, whether or not a search finds them yet."""
    if not ids:
        return {}
    if engine.type == "solr":
        answer = engine.call("GET", f"/solr/{index}/get", ids=",".join(ids), fl="id,_version_")
        return {document["id"]: document["_version_"] for document in answer["response"]["docs"]}
    answer = engine.call("POST", f"/{index}/_mget", {"ids": ids}, _source="false")
    return {document["_id"]: document["_seq_no"] for document in answer["docs"] if document.get("found")}
