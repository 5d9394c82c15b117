"""What every target does."""

from functools import partial

import pytest

from rowferry.errors import PermanentError
from rowferry.job.params import RunParams
from rowferry.run.failures import store_failure
from tests.contract.harness import ROWS, between, load_until_killed
from tests.contract.kits.search import SOURCES


@pytest.fixture
def to_target(name, tmp_path, target_kit):
    return partial(between, name, tmp_path, SOURCES["mysql"], target_kit)


def test_every_row_arrives_once_and_a_second_run_changes_nothing(to_target):
    with to_target(ROWS) as (ferry, read):
        assert ferry.live() is None
        report = ferry.run()
        assert (report.total.written, read()) == (len(ROWS), ROWS)
        assert ferry.live().position.outcome == report
        ferry.run()
        assert read() == ROWS


def test_no_rows(to_target):
    with to_target([]) as (ferry, read):
        assert (ferry.run().total.written, read()) == (0, [])


def test_a_killed_split_loses_and_repeats_nothing(to_target):
    with to_target(ROWS) as (ferry, read):
        run = ferry.start()
        load_until_killed(run, pages=2)
        assert not (ferry.live() and ferry.live().position)
        assert run.finish().total.written == len(ROWS)
        assert read() == ROWS


@pytest.mark.slow
def test_a_failed_run_is_kept_apart_from_the_position_until_a_run_succeeds(to_target):
    with to_target(ROWS) as (ferry, read):
        with ferry.open() as ctx:
            store_failure(ctx, RunParams(), PermanentError("Too early."))
        assert (ferry.live(), ferry.status().faults) == (None, [])
        ferry.run()
        before = ferry.live()
        with ferry.open() as ctx:
            store_failure(ctx, RunParams(), PermanentError("No ${way} 😀."))
        assert (ferry.status().health.failed_run.error, ferry.live(), read()) == (
            "No ${way} 😀.",
            before,
            ROWS,
        )
        ferry.run()
        assert ferry.status().faults == []
