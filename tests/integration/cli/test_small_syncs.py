"""What a small sync by command costs."""

import pytest

from rowferry.run.local import runner


@pytest.mark.engines("opensearch")
def test_the_log_and_the_polling_of_few_rows_need_no_processes(rowferry, db, name, monkeypatch):
    db.run("""CREATE TABLE t (id INT PRIMARY KEY, v INT, at DATETIME DEFAULT '2020-01-01' ON UPDATE NOW());
        INSERT INTO t (id) VALUES (1), (2)""")
    rowferry.define({"table": "t", "binlog": True, "updated_at": "at"})
    rowferry("run", name)
    db.run("UPDATE t SET v = 1 WHERE id = 2")
    monkeypatch.delattr(runner, "load_side_by_side")
    report = rowferry.json("run", name, "--mode", "sync")
    assert (report["splits"], report["total"]["written"]) == (2, 1)
