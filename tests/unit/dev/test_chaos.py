"""The faults and targets that `make chaos` chooses."""

import pytest

from dev.chaos.__main__ import SETUPS, chosen
from dev.chaos.faults import Kind, counts_of
from dev.chaos.following import rounds_of


def test_the_full_run_has_a_thousand_faults_of_every_kind():
    runs = [counts_of(setup.site.shares, is_short=False) for setup in SETUPS.values()]
    rounds = [each for setup in SETUPS.values() for each in rounds_of(setup.site.shares, is_short=False)]
    assert set().union(*runs, *rounds) == set(Kind)
    assert sum(sum(counts.values()) for counts in runs) >= 1000


@pytest.mark.parametrize(
    ("targets", "only_on", "lanes"),
    [
        (None, None, ["opensearch", "solr", "opensearch_in_place", "solr_in_place", "table"]),
        (None, "solr", ["solr", "solr_in_place"]),
        (["table"], None, ["table"]),
        (["in_place", "table"], "solr", ["solr_in_place", "table"]),
    ],
)
def test_every_target_is_drilled_unless_some_are_named(targets, only_on, lanes):
    assert list(chosen(targets, only_on)) == lanes
