"""What describing a table costs."""

import pytest

from rowferry.sources.sql.dialects.mysql.session import MySql


@pytest.mark.engines("opensearch")
def test_a_table_is_described_once_however_often_it_is_joined(db, ferry, monkeypatch):
    db.run("""CREATE TABLE place (id INT PRIMARY KEY, name VARCHAR(9), code CHAR(2));
        CREATE TABLE trip (id INT PRIMARY KEY, start INT, end INT)""")
    children = {
        f"{end}_{value}": {"table": "place", "join": {"id": end}, "one": True, "value": value}
        for end in ("start", "end")
        for value in ("name", "code")
    }
    sent, send = [], MySql._send
    monkeypatch.setattr(
        MySql, "_send", lambda self, query, planning: sent.append(query.text) or send(self, query, planning)
    )
    with ferry.define({"table": "trip", "binlog": True, "children": children}).open() as ctx:
        ctx.source.describe()
    assert sum("COLLATION(c0)" in text for text in sent) == 2
