"""The stored form of a generation's job: JSON, compressed with gzip, in base64."""

import base64
import gzip
import zlib
from typing import Literal

import msgspec
from msgspec import Struct

from rowferry.model.schema import Kind

# Well above the largest configset that a job may have.
_LARGEST = 200_000_000


class JobFiles(Struct, omit_defaults=True):
    """The contents of the files that a job names."""

    # By their paths in the include folder.
    texts: dict[str, str] = {}
    # The user's own configset for Solr, by the names of its files.
    configset: dict[str, bytes] | None = None


class JobRecord(Struct, kw_only=True):
    """A job as it was resolved against its files and its database."""

    format: Literal[1]
    # The hashes under which the generation's state may know this definition.
    definitions: list[str]
    # The job file's source, transform and target, without what the job on disk decides.
    yaml: str
    files: JobFiles
    # The columns of each table or query, by its path in the job file.
    columns: dict[str, list[str]]
    # What deleting needs once the job can't be built: the key's columns, the parts of the definition that
    # decide the ids, and the documents' own fields.
    key: list[str]
    identity: dict[str, str]
    fields: dict[str, Kind]

    def encoded(self) -> str:
        return base64.b64encode(gzip.compress(msgspec.json.encode(self), 6, mtime=0)).decode()

    @classmethod
    def decoded(cls, text: str | None) -> "JobRecord | None":
        """Return None for a missing or damaged text."""
        try:
            inflater = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
            plain = inflater.decompress(base64.b64decode(text or ""), _LARGEST)
            return msgspec.json.decode(plain, type=cls) if inflater.eof else None
        except (ValueError, zlib.error, msgspec.MsgspecError):
            return None
