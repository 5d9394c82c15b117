"""Finds the parts of a SQL source that read the target's table."""

from collections.abc import Iterable

from rowferry.identities import Overlap, Written
from rowferry.sources.sql.overlap import mysql, postgres
from rowferry.sources.sql.site import Site

_FINDERS = {"mysql": mysql.overlaps, "postgres": postgres.overlaps}


def overlaps(sites: Iterable[Site], written: Written) -> list[Overlap]:
    if not (find := _FINDERS.get(written.system)):
        return []
    return [overlap for site in sites if site.kind == written.system for overlap in find(site, written)]
