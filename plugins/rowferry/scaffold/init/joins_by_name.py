"""Guesses joins from names, for the many databases that declare no foreign keys."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from rowferry.scaffold.init import names
from rowferry.scaffold.init.schema import IDS, INTEGERS, Column, Type

Words = tuple[str, ...]

# Words that say what a row is to another, not what it is: `id_category_default`, `billing_address_id`.
_ROLES = {"default", "main", "primary", "parent", "billing", "shipping", "delivery", "invoice", "from", "to"}
_SYNONYMS = dict.fromkeys(("author", "creator", "owner"), "user")


class Guesser:
    def __init__(self, tables: Mapping[str, Sequence[Column]]) -> None:
        self._tables = tables
        self._words = {table: names.words(table) for table in tables}
        self._spellings = {"".join(words) for words in self._words.values()}
        self._starts = Counter(words[:cut] for words in self._words.values() for cut in range(1, len(words)))
        # Single-column primary keys: by their name, and by each ending of their table's name, with its start.
        self._by_name: dict[str, list[Column]] = {}
        self._by_ending: dict[str, list[tuple[Words, Column]]] = {}
        for table, words in self._words.items():
            if len(key := [column for column in tables[table] if column.is_primary]) == 1:
                self._by_name.setdefault(key[0].name.lower(), []).append(key[0])
                for cut in range(len(words)):
                    self._by_ending.setdefault("".join(words[cut:]), []).append((words[:cut], key[0]))

    def prefix(self, table: str) -> Words:
        """Return the first words that an application gives all of its tables: `wp`, `wp wc`."""
        words, cut = self._words.get(table, ()), 0
        while self._starts[words[: cut + 1]] >= 3 and cut + 1 < len(words) and not self._is(words[: cut + 1]):
            cut += 1
        return words[:cut]

    def column_prefix(self, table: str) -> str:
        """Return the word that starts all of the table's columns, as in `rev_id` and `rev_page`; or ''."""
        each = [names.words(column.name) for column in self._tables.get(table, ())]
        is_shared = len(each) > 1 and all(len(words) > 1 and words[0] == each[0][0] for words in each)
        return each[0][0] if is_shared and each[0][0] != "id" else ""

    def subject(self, column: Column) -> Words:
        """Return what the column's name refers to: `page` for `rev_page`, `post` for `post_id`."""
        words = names.words(names.without_id(column.name) or column.name)
        return words[1:] if len(words) > 1 and words[0] == self.column_prefix(column.table) else words

    def joins(self) -> Iterator[tuple[Column, Column]]:
        """Yield each column that seems to be a foreign key, with the column that it refers to."""
        for columns in self._tables.values():
            # Some tables of translations declare their parent's id as AUTO_INCREMENT.
            is_translation = any(one.is_primary and names.is_language(one.name, "") for one in columns)
            for column in (one for one in columns if is_translation or not one.is_counter):
                if parent := next(self._parents(column), None):
                    yield column, parent

    def _parents(self, column: Column) -> Iterator[Column]:
        """Yield the keys that the column may refer to, the likeliest first."""
        subject = self.subject(column)
        has_id_suffix = names.without_id(column.name) is not None
        same_name = self._by_name.get(column.name.lower(), [])
        named = self._named(column, subject)
        if any(parent == column for parent in named):
            return
        if not has_id_suffix and column.type not in IDS:
            yield from (parent for parent in named if parent in same_name)
            return
        if names.words(column.name)[-1:] == ("number",):
            # An `order_number` is seldom the order's `id`.
            named = [parent for parent in named if parent in same_name]
        own = names.own_words(column.table)
        if has_id_suffix or column.is_indexed or self.column_prefix(column.table):
            yield from sorted(named, key=lambda parent: parent not in same_name)
            rest = subject[1:] if len(subject) > 1 and subject[0] in own else subject
            if has_id_suffix and rest != subject:
                yield from self._named(column, rest)
            if has_id_suffix and (plain := tuple(word for word in rest if word not in _ROLES)) != rest:
                yield from self._named(column, plain)
            if len(rest) == 1 and rest[0] in _SYNONYMS:
                yield from self._named(column, (_SYNONYMS[rest[0]],))
        if has_id_suffix and not (column in same_name and len(same_name) == 1):
            # A key whose name is not its table's, such as `zone_id` in `shipping_zones`.
            counters = [parent for parent in same_name if parent.is_counter] or same_name
            if len(counters) == 1 and counters[0] != column and self._fits(column, counters[0]):
                yield counters[0]

    def _named(self, column: Column, subject: Words) -> list[Column]:
        """Return the keys of tables named for the subject, after a prefix that the column's table has."""
        own = self._words[column.table]
        found = [
            (start, key)
            for spelling in _spellings(subject)
            for start, key in self._by_ending.get(spelling, ())
            if (own[: len(start)] == start or "".join(own) in _spellings(start)) and self._fits(column, key)
        ]
        # `ps_attribute` before `ps_product_attribute`, but `wp_2_posts` before `wp_posts`.
        return [key for _, key in sorted(found, key=lambda one: (self._is(one[0]), -len(one[0])))]

    def _fits(self, column: Column, key: Column) -> bool:
        is_same_application = self.prefix(key.table)[:1] in ((), self._words[column.table][:1])
        return _kind(column) == _kind(key) and is_same_application

    def _is(self, words: Words) -> bool:
        """Return whether a table has this name."""
        return any(spelling in self._spellings for spelling in _spellings(words))


def _kind(column: Column) -> Type:
    return Type.INTEGER if column.type in INTEGERS else Type.UUID if column.type is Type.UUID else Type.OTHER


def _spellings(words: Words) -> list[str]:
    return list(dict.fromkeys(["".join(words), names.plural("".join(words))])) if words else []
