"""The keys `wal` and `publication`."""

import pytest

from rowferry.errors import PermanentError
from rowferry.job.loader import parse_job


def job(**source):
    target = {"type": "table", "conn_id": "db", "name": "copied"}
    return parse_job({"source": {"conn_id": "db", "table": "t", **source}, "target": target}, "the job")


def test_wal_turns_deletes_on_and_changes_no_definition():
    logged = job(type="sql", wal=True, publication="shop")
    assert logged.reads_log and logged.deletes
    assert logged.source.record_shape() == job(type="sql").source.record_shape()


@pytest.mark.parametrize(
    ("source", "said"),
    [({"wal": True}, "Set 'type: sql'"), ({"type": "sql", "publication": "shop"}, "needs 'wal: true'")],
)
def test_a_key_that_does_not_fit_is_refused(source, said):
    with pytest.raises(PermanentError, match=said):
        job(**source)
