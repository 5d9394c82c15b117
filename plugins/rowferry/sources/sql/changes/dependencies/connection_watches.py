"""Merges the watches of all table trees on one connection, so that its log is read once."""

from collections.abc import Sequence

from xxhash import xxh3_64_hexdigest

from rowferry.sources.sql.changes.dependencies.watches import Watches
from rowferry.sources.sql.changes.log.types import merge_wanted


class ConnectionWatches:
    def __init__(self, trees: Sequence[Watches]) -> None:
        self.each = list(dict.fromkeys(watch for tree in trees for watch in tree.each))
        self.wanted = merge_wanted(tree.wanted for tree in trees)
        digests = [tree.digest for tree in trees]
        self.digest = digests[0] if len(trees) == 1 else xxh3_64_hexdigest(" ".join(digests).encode())
        self.unseen = [line for tree in trees for line in tree.unseen]
        self.untraced = [line for tree in trees for line in tree.untraced]
        routines = [each for tree in trees for each in tree.routines]
        self.routines = xxh3_64_hexdigest(ascii(routines).encode()) if routines else ""
        self.changing = {table for tree in trees for table in tree.changing}
        self.advice = [line for tree in trees for line in tree.advice]
        self.has_dependency_tags = any(tree.tag_page for tree in trees)
