"""A generation's stored job, as files of its configset. They need no collection, and no query shows them."""

from itertools import count

from rowferry.errors import PermanentError
from rowferry.model.schema import RESERVED_PREFIX
from rowferry.targets.search.solr import conf
from rowferry.targets.search.solr.client import Client
from rowferry.targets.search.solr.configset import zipped

PREFIX = f"{RESERVED_PREFIX}job_"
# ZooKeeper takes a megabyte in a file. The first part that is shorter than this is the last.
_PART = 900_000


def read(client: Client, generation: str) -> str | None:
    text = b""
    for number in count():
        text += (part := conf.read(client, generation, _name(number)) or b"")
        if len(part) != _PART:
            break
    return text.decode(errors="replace") or None


def write(client: Client, generation: str, text: str) -> None:
    if client.status(generation).get("configName") != generation:
        raise PermanentError(f"The collection '{generation}' has no configset of its own. Rebuild.")
    # Base64 comes in fours, so with the line break the last part is short, and not empty.
    whole = f"{text}\n".encode()
    parts = {_name(at // _PART): whole[at : at + _PART] for at in range(0, len(whole), _PART)}
    client.admin("configs", "UPLOAD", zipped(parts), name=generation, overwrite="true")


def _name(number: int) -> str:
    return f"{PREFIX}{number}.txt"
