"""The catalogue example in a database of its own, and what its index must hold."""

import json
import shutil
from contextlib import closing
from pathlib import Path
from typing import Any

import yaml

from dev.paths import ROOT
from dev.seed.database import connect
from tests.support.catalogue_oracle import expected_documents

# Name and time of the last change, by document id.
Products = dict[str, tuple[str, Any]]


def example_job(example: str, include: Path, source: str, **target: str) -> dict[str, Any]:
    """An example's job with other ends. The files that it names are copied to `include`.

    It goes by its clocks alone. Set `binlog` and `follow` again for the log.
    """
    shutil.copytree(ROOT / "include/sql", include / "sql", dirs_exist_ok=True)
    shutil.copy(ROOT / "include/synonyms.txt", include)
    job: dict[str, Any] = yaml.safe_load((ROOT / f"include/jobs/{example}.yaml").read_text())
    job.pop("follow", None)
    job["source"] |= {"conn_id": source, "binlog": False}
    job["target"] |= target
    return job


def write_job(include: Path, name: str, job: dict[str, Any]) -> None:
    (include / "jobs").mkdir(parents=True, exist_ok=True)
    (include / f"jobs/{name}.yaml").write_text(yaml.safe_dump(job, sort_keys=False))


def active_products(connection: dict[str, Any]) -> Products:
    with closing(connect(connection)) as database:
        cursor = database.cursor()
        cursor.execute("SELECT id, name, updated_at FROM product WHERE status = 'active'")
        return {str(id): (name, updated_at) for id, name, updated_at in cursor}


def untouched(before: Products, after: Products) -> dict[str, str]:
    """The names, by id, of the products that stayed as they were."""
    return {id: row[0] for id, row in before.items() if after.get(id) == row}


def differences(connection: dict[str, Any], engine: Any, alias: str, *, has_json: bool = True) -> list[str]:
    """Where the index differs from documents built by plain SQL. Without `has_json`, JSON arrives as text."""
    expected, found = expected_documents(connection), engine.documents(alias)
    if engine.type == "solr":
        expected = {id: _as_in_solr(engine, id, document) for id, document in expected.items()}
    if engine.type == "solr" or not has_json:
        found = {id: _with_parsed_json(document) for id, document in found.items()}
    return compared(expected, found)


def compared(expected: dict[str, dict[str, Any]], found: dict[str, dict[str, Any]]) -> list[str]:
    listed = [f"{id} is missing" for id in expected.keys() - found.keys()]
    listed += [f"{id} has no row" for id in found.keys() - expected.keys()]
    for id in expected.keys() & found.keys():
        wanted, held = _plain(expected[id]), _plain(found[id])
        listed += [
            f"{id} holds {held.get(field)!r} in {field}, not {wanted.get(field)!r}"
            for field in wanted.keys() | held.keys()
            if wanted.get(field) != held.get(field)
        ]
    return sorted(listed)


def _as_in_solr(engine: Any, id: str, document: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = engine.form(id, document | {"dimensions": []})
    if "dimensions" in document:
        flat["dimensions"] = document["dimensions"]
    if "released_on" in flat:
        flat["released_on"] += "T00:00:00Z"
    return flat


def _with_parsed_json(document: dict[str, Any]) -> dict[str, Any]:
    return {name: json.loads(value) if name == "dimensions" else value for name, value in document.items()}


def _plain(document: dict[str, Any]) -> Any:
    """With floats for decimals. The catalogue has no number that a float cannot tell from another."""
    return json.loads(json.dumps(document, default=float))
