"""Change capture: finds the keys of the documents that have changed since a stored position.

`log/` is the change feed of a server's log. Behind it, `binlog/` reads MySQL's binary log and `wal/`
PostgreSQL's WAL, and `dependencies/` maps their changed rows to keys. `polling/` queries timestamp columns
instead.
"""
