"""The connection on which remote children are followed. Its feeds give the keys of documents."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from msgspec.structs import replace

from rowferry.errors import StartOverError, TransientError
from rowferry.model.keys import Key
from rowferry.model.scopes import Changes, TimeWindow
from rowferry.sources.base import KeyBatch, ReadPlan, Split, TablesChangedError
from rowferry.sources.sql.changes.bulk import LogValues, PolledKeys
from rowferry.sources.sql.changes.log.feed import without_repeats
from rowferry.sources.sql.connection import SourceConnection
from rowferry.sources.sql.relations.tree import Tree
from rowferry.sources.sql.remote.tree import RemoteTree
from rowferry.sources.tail import Delta


class RemoteConnection(SourceConnection):
    trees: list[RemoteTree]
    # A tag would have to be read in the snapshot of its document's page.
    can_tag = False

    def alike_trees(self) -> list[Sequence[Tree]]:
        return [[tree] for tree in self.trees]

    def splits(
        self, part: ReadPlan, logged: list[Split], scope: Changes | TimeWindow, count: Callable[[int], int]
    ) -> list[Split]:
        """Return the log's splits and those of the timestamps, each with this connection's name."""
        polled = [
            replace(split, bounds={"tree": self.trees.index(tree), "polled": split.bounds})
            for tree in self.trees
            if tree in self.polled_trees(scope)
            for split in self.timestamp_feed(tree, scope).splits(count)
        ]
        part.fans_out = True
        return [
            Split(f"{self.conn_id} {split.label}", split.rows, split.bounds | {"remote": self.name})
            for split in logged + polled
        ]

    def batches(self, scope: Changes | TimeWindow, bounds: Any, cursor: Any) -> Iterator[KeyBatch]:
        """Yield the documents' keys for a split of the log, or of one tree's timestamps."""
        if "polled" in bounds:
            tree = self.trees[bounds["tree"]]
            polled = self.timestamp_feed(tree, scope).batches(bounds["polled"], cursor)
            own: Iterable[KeyBatch] = (([tree.prefix + key for key in keys], keys[-1]) for keys in polled)
        else:
            own = self.log_batches(bounds, cursor)
        for keys, passed in own:
            # The cursor moves with the last documents that these values lead to.
            held: list[Key] = []
            for found in self.document_keys([keys]):
                if held:
                    yield held, cursor
                held = found
            yield held, (cursor := passed)

    def changed_among(self, scope: Changes | TimeWindow, keys: Sequence[Key]) -> set[Key]:
        logged = self.log_feed.pending(scope) if self.log_feed and isinstance(scope, Changes) else ()
        own = chain([list(logged)], self.polled_keys(self.polled_trees(scope), scope))
        return set(keys).intersection(chain.from_iterable(self.document_keys(own)))

    def document_keys(self, own: Iterable[list[Key]]) -> Iterator[list[Key]]:
        for keys in own:
            # Shards whose keys are the join's values all give the same ones.
            seen: set[Key] = set()
            for tree, its in self._by_tree(keys):
                for parent in tree.parents:
                    yield from without_repeats(parent.connection.document_keys(parent.keys_of(its)), seen)

    def resolve(self, delta: Delta, few: int) -> None:
        own, delta.keys = delta.keys, []
        for tree, keys in self._by_tree(own):
            for parent in tree.parents:
                above = Delta(delta.until)
                try:
                    above.keys, fanning_out = parent.few_keys_of(keys, few)
                    above.bulk += [LogValues(parent.connection.name, fanning_out)] if fanning_out else []
                    parent.connection.resolve(above, few)
                except (StartOverError, TablesChangedError):
                    raise
                except TransientError:
                    # The tail has passed these changes, so the slow lane keeps them for that server.
                    delta.bulk.append(PolledKeys(self.name, keys))
                    delta.weight += len(keys)
                    break
                delta.keys += above.keys
                delta.bulk += above.bulk
                delta.weight += above.weight + sum(map(len, fanning_out.values()))

    def _by_tree(self, keys: Sequence[Key]) -> Iterator[tuple[RemoteTree, list[Key]]]:
        by_number: dict[str, list[Key]] = {}
        for key in dict.fromkeys(keys):
            by_number.setdefault(key[0], []).append(key)
        return ((self.trees[int(number)], its) for number, its in by_number.items())
