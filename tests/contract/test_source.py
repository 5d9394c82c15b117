"""What every source does."""

from functools import partial

import pytest

from tests.contract.harness import ROWS, between, load_until_killed
from tests.contract.kits import memory, search


@pytest.fixture
def from_source(name, tmp_path, source_kit):
    return partial(between, name, tmp_path, source_kit, memory.TARGETS["memory-generations"])


def test_every_row_arrives_once_and_a_second_run_changes_nothing(name, tmp_path, source_kit):
    with between(name, tmp_path, source_kit, search.TARGETS["opensearch"], ROWS) as (ferry, read):
        assert ferry.run().total.written == len(ROWS)
        assert read() == ROWS
        ferry.run()
        assert read() == ROWS


def test_no_rows(from_source):
    with from_source([]) as (ferry, read):
        assert (ferry.run().total.read, read()) == (0, [])


def test_a_killed_split_resumes(from_source):
    with from_source(ROWS) as (ferry, read):
        run = ferry.start()
        load_until_killed(run, pages=2)
        assert run.finish().total.read == len(ROWS)
        assert read() == ROWS
