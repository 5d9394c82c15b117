"""The keys of a child that names a connection."""

import pytest

from rowferry.errors import PermanentError
from rowferry.job import resolved
from rowferry.job.loader import parse_job


def job(*children):
    named = {f"c{at}": {"table": "c", "join": {"t_id": "id"}, **keys} for at, keys in enumerate(children)}
    source = {"conn_id": "db", "table": "t", "children": named}
    return parse_job({"source": source, "target": {"type": "solr", "conn_id": "s", "name": "t"}}, "the job")


def test_its_connection_and_log_change_no_definition(monkeypatch):
    monkeypatch.setenv("STAGE", "test")
    remote = job({"conn_id": "stock_${STAGE}", "wal": True})
    assert remote.source.conn_ids() == {"db", "stock_test"}
    assert remote.retains_log and remote.source.has_feed and not remote.reads_log
    assert remote.source.children["c0"].record_shape() == job({}).source.children["c0"].record_shape()


@pytest.mark.parametrize(
    ("children", "said"),
    [
        ([{"binlog": True}], "'binlog' needs 'conn_id'"),
        ([{"exact": True}], "'exact' needs 'conn_id'"),
        ([{"conn_id": "a_{0..1}"}], "one connection"),
        ([{"conn_id": "a", "binlog": True, "wal": True}], "not both"),
        ([{"conn_id": "a", "publication": "p"}], "needs 'wal: true'"),
        ([{"conn_id": "a", "binlog": True}, {"conn_id": "a"}], "differ in 'binlog'"),
    ],
)
def test_a_key_that_does_not_fit_is_refused(children, said):
    with pytest.raises(PermanentError, match=said):
        job(*children)


def test_a_stored_job_reads_only_connections_that_the_job_on_disk_names():
    stored = resolved.to_yaml(remote := job({"conn_id": "a", "wal": True}))
    assert resolved.from_yaml(stored, remote).source == remote.source
    assert resolved.from_yaml(stored, job({"conn_id": "b"})).source.conn_ids() == {"db", "b"}
    with pytest.raises(PermanentError, match="no longer names the connection 'a'"):
        resolved.from_yaml(stored, job())
