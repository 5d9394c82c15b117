"""Every service by name. A definition is built on demand, since it depends on the checkout's ports."""

from collections.abc import Callable

from dev.stack.errors import StackError
from dev.stack.service import Service
from dev.stack.services import airflow, mysql, opensearch, solr

DEFINITIONS: dict[str, Callable[[], Service]] = {
    "mysql": lambda: mysql.define("mysql", version="8.4"),
    "mysql80": lambda: mysql.define("mysql80", version="8.0"),
    "solr": solr.define,
    "opensearch": opensearch.define,
    "airflow": airflow.define,
}


def find(name: str) -> Service:
    if name not in DEFINITIONS:
        raise StackError(f"There is no service {name!r}. Choose from: {', '.join(DEFINITIONS)}.")
    return DEFINITIONS[name]()
