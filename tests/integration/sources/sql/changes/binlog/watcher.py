"""A reader of one database's log that remembers its position."""

from rowferry.sources.sql.changes.binlog.log import Binlog, Committed, RowChanges, Table
from rowferry.sources.sql.changes.binlog.types import WantedColumns
from rowferry.sources.sql.dialects.mysql.session import MySql
from tests.support.connections import LocalConnections

ITEM = "CREATE TABLE item (id INT PRIMARY KEY, parent_id INT, n INT)"


class Watcher:
    def __init__(self, db, **fields):
        self.schema = db.name
        self.connections = LocalConnections(shop=db.connection | fields)
        self.session = MySql(self.connections, "shop")
        self.log = Binlog(self.connections, "shop", self.session)
        self.position = None
        self.want(item=["id", "parent_id"])

    def want(self, **columns_by_table):
        self.wanted = {
            Table(self.schema, name): WantedColumns(tuple(columns))
            for name, columns in columns_by_table.items()
        }

    def mark(self):
        self.position = self.log.end()
        return self.position

    def read(self, until=None):
        until = until or self.log.end()
        items = list(self.log.read(self.position, until, self.wanted))
        assert isinstance(items[-1], Committed) and items[-1].position == until
        self.position = until
        return items

    def changes(self, until=None):
        """(before, after) for each row since the position, with None for the side that it lacks."""
        return pairs(self.read(until))

    def move_to(self, server):
        """As when the connection's host name begins to lead to another server."""
        self.connections.fields["shop"]["port"] = server.connection["port"]
        self.session.close()

    def forget(self):
        """Go on as a new process would, from the position alone."""
        self.log.close()
        self.log = Binlog(self.connections, "shop", self.session)

    def close(self):
        self.log.close()
        self.session.close()


def pairs(items):
    return [
        pair
        for item in items
        if isinstance(item, RowChanges)
        for pair in zip(
            item.before or [None] * len(item.after), item.after or [None] * len(item.before), strict=True
        )
    ]


def inserted(*ids):
    return [(None, (id, id)) for id in ids]


def insert(db, *ids):
    """One transaction for each."""
    db.run("; ".join(f"INSERT INTO item VALUES ({id}, {id}, 0)" for id in ids))
