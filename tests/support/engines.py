"""Reading and tampering with a search engine over plain HTTP, without Rowferry's own clients."""

import io
import json
import zipfile
from decimal import Decimal
from functools import partial
from itertools import batched
from urllib.parse import quote

import requests

from dev.stack.service import folder
from tests.support.connections import started

PAGE = 5000


def open_engine(service, connection=None):
    if service in ("solr-standalone", "solr8"):
        return StandaloneSolr(service, connection)
    return (Solr if service.startswith("solr") else Elasticsearch)(service, connection)


class Engine:
    def __init__(self, service, connection=None):
        self.service = service
        self.connection = connection or started(service)
        self.url = (
            f"{self.connection.get('schema') or 'http'}://{self.connection['host']}:{self.connection['port']}"
        )
        login = self.connection.get("login")
        self.login = (login, self.connection["password"]) if login else None

    def call(self, method, path, body=None, data=None, **parameters):
        """The answer, with fractions as Decimal so that lost digits show."""
        with requests.Session() as session:
            session.trust_env = False
            session.headers["Content-Type"] = "application/json"
            session.auth = self.login
            if "client_cert" in (tls := self.connection.get("extra", {})):
                session.verify, session.cert = tls["ca_certs"], (tls["client_cert"], tls["client_key"])
            response = session.request(
                method, self.url + path, json=body, data=data, params=parameters, timeout=60
            )
        assert response.ok, response.text
        return json.loads(response.text, parse_float=Decimal)

    def documents(self, name):
        """What readers of the name see, by id, less Rowferry's and the engine's own fields."""
        return {
            id: {
                key: value
                for key, value in stored.items()
                if not key.startswith(("rowferry_", "_version_", "_root_"))
            }
            for id, stored in self.stored(name).items()
        }

    def generations(self, name):
        return [index for index in self.indexes(f"{name}_rowferry_") if not index.endswith("_ledger")]


class Elasticsearch(Engine):
    type = "elasticsearch"
    # The copies of a shard that `stored` reads; any by default.
    preference = None

    def stored(self, name):
        query = {"size": PAGE, "sort": ["_doc"]}
        search = partial(self.call, "POST", f"/{name}/_search", query, preference=self.preference)
        if len(hits := search()["hits"]["hits"]) < PAGE:
            return {hit["_id"]: hit["_source"] for hit in hits}
        found, answer = {}, search(scroll="1m")
        while hits := answer["hits"]["hits"]:
            found |= {hit["_id"]: hit["_source"] for hit in hits}
            answer = self.call("POST", "/_search/scroll", {"scroll": "1m", "scroll_id": answer["_scroll_id"]})
        self.call("DELETE", "/_search/scroll", {"scroll_id": [answer["_scroll_id"]]})
        return found

    def count(self, name, query="*:*"):
        return self.call("GET", f"/{name}/_count", q=query)["count"]

    def form(self, id, document):
        """How this engine stores a document that is given as Elasticsearch stores it."""
        return document

    def put(self, name, id, fields):
        self.call("PUT", f"/{name}/_doc/{quote(id, safe='')}", fields, refresh="true")

    def update(self, name, id, fields):
        """A partial update, which leaves the other fields alone."""
        self.call("POST", f"/{name}/_update/{quote(id, safe='')}", {"doc": fields}, refresh="true")

    def delete(self, name, id):
        index = self.live(name) or name
        self.call("POST", f"/{index}/_refresh")
        if id in self.stored(index):
            self.call("DELETE", f"/{index}/_doc/{quote(id, safe='')}", refresh="true")

    def create(self, name):
        self.call("PUT", f"/{name}")

    def alias(self, name, index):
        self.call("PUT", f"/{index}/_alias/{name}")

    def unalias(self, name):
        self.call("DELETE", f"/{name}_*/_alias/{name}")

    def block(self, index, kind="read_only", is_on=True):
        self.call("PUT", f"/{index}/_settings", {f"index.blocks.{kind}": is_on or None})

    def note(self, index, note):
        return self.call("GET", f"/{index}/_mapping")[index]["mappings"]["_meta"].get(note)

    def overwrite_note(self, index, note, text):
        """Without a text, the note is removed."""
        meta = self.call("GET", f"/{index}/_mapping")[index]["mappings"]["_meta"] | {note: text}
        self.call(
            "PUT", f"/{index}/_mapping", {"_meta": {key: value for key, value in meta.items() if value}}
        )

    def live(self, name):
        return next((row["index"] for row in self.call("GET", f"/_cat/aliases/{name}", format="json")), None)

    def indexes(self, prefix):
        return sorted(row["index"] for row in self.call("GET", f"/_cat/indices/{prefix}*", format="json"))

    def drop(self, index):
        self.call("DELETE", f"/{index}")

    def drop_all(self, prefix):
        found = self.call("GET", f"/_resolve/index/{prefix}*", expand_wildcards="all")["indices"]
        # Each request changes the cluster's state once, however many indexes it names.
        for names in batched((index["name"] for index in found), 40):
            try:
                self.drop(",".join(names))
            except AssertionError:
                for index in names:
                    self._drop_even_if_blocked(index)

    def _drop_even_if_blocked(self, index):
        try:
            self.drop(index)
        except AssertionError:
            for kind in ("metadata", "read_only"):
                self.block(index, kind, is_on=False)
            self.drop(index)


class Solr(Engine):
    type = "solr"

    def admin(self, action, api="collections", **parameters):
        return self.call("GET", f"/solr/admin/{api}", action=action, **parameters)

    def stored(self, name):
        answer = self.call("GET", f"/solr/{name}/select", q="*:*", rows=10_000_000)
        return {document["id"]: document for document in answer["response"]["docs"]}

    def count(self, name, query="*:*"):
        return self.call("GET", f"/solr/{name}/select", q=query, rows=0)["response"]["numFound"]

    def form(self, id, document):
        """Flat, with dotted names. Dates, JSON, points and wide decimals differ further."""
        flat = {}

        def add(name, value, many):
            if isinstance(value, dict):
                for key, item in value.items():
                    add(f"{name}.{key}" if name else key, item, many)
            elif isinstance(value, list):
                for item in value:
                    add(name, item, True)
            else:
                flat[name] = [*flat.get(name, []), value] if many else value

        add("", document, False)
        return flat | {"id": id}

    def put(self, name, id, fields):
        self.call("POST", f"/solr/{name}/update", [{**fields, "id": id}], commit="true")

    def update(self, name, id, fields):
        self.put(name, id, {field: {"set": value} for field, value in fields.items()})

    def delete(self, name, id):
        self.call("POST", f"/solr/{name}/update", {"delete": [id]}, commit="true")

    def create(self, name):
        self.admin("CREATE", name=name, numShards=1)

    def create_from(self, name, files):
        """From a configset, given as texts by path."""
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as writer:
            for path, text in files.items():
                writer.writestr(path, text)
        self.call(
            "POST",
            "/solr/admin/configs",
            data=archive.getvalue(),
            action="UPLOAD",
            name=name,
            overwrite="true",
        )
        if name in self.indexes(name):
            self.admin("RELOAD", name=name)
        else:
            self.admin("CREATE", name=name, numShards=2, **{"collection.configName": name})

    def alias(self, name, index):
        self.admin("CREATEALIAS", name=name, collections=index)

    def unalias(self, name):
        self.admin("DELETEALIAS", name=name)

    def block(self, index, kind="read_only", is_on=True):
        self.admin("MODIFYCOLLECTION", collection=index, readOnly=json.dumps(is_on))

    def note(self, index, note):
        status = self.admin("CLUSTERSTATUS", collection=index)["cluster"]["collections"][index]
        return status.get(f"property.{note}")

    def overwrite_note(self, index, note, text):
        self.admin("MODIFYCOLLECTION", collection=index, **{f"property.{note}": text or ""})

    def live(self, name):
        return self.admin("LISTALIASES")["aliases"].get(name)

    def indexes(self, prefix):
        return sorted(name for name in self.admin("LIST")["collections"] if name.startswith(prefix))

    def drop(self, index):
        for alias, behind in self.admin("LISTALIASES")["aliases"].items():
            if behind == index:
                self.unalias(alias)
        self.admin("DELETE", name=index)

    def drop_all(self, prefix):
        for alias in self.admin("LISTALIASES")["aliases"]:
            if alias.startswith(prefix):
                self.admin("DELETEALIAS", name=alias)
        for index in self.indexes(prefix):
            self.drop(index)
        for configset in self.admin("LIST", api="configs")["configSets"]:
            if configset.startswith(prefix):
                self.admin("DELETE", api="configs", name=configset)


class StandaloneSolr(Solr):
    def admin(self, action, api="cores", **parameters):
        return super().admin(action, api, **parameters)

    def create_from(self, name, files):
        conf = folder(self.service) / "data" / name / "conf"
        for path, text in files.items():
            (conf / path).parent.mkdir(parents=True, exist_ok=True)
            (conf / path).write_text(text)
        if name in self.indexes(name):
            self.admin("RELOAD", core=name)
        else:
            self.admin("CREATE", name=name)

    def indexes(self, prefix):
        return sorted(
            name for name in self.admin("STATUS", indexInfo="false")["status"] if name.startswith(prefix)
        )

    def drop(self, index):
        self.admin("UNLOAD", core=index, deleteInstanceDir="true")

    def drop_all(self, prefix):
        for index in self.indexes(prefix):
            self.drop(index)
