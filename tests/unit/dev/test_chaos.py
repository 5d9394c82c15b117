"""The faults and targets that `make chaos` chooses."""

import pytest

from dev.chaos.__main__ import SETUPS, chosen, parts_of
from dev.chaos.databases import DATABASES
from dev.chaos.faults import Kind, counts_of
from dev.chaos.following import rounds_of


def test_the_full_run_has_a_thousand_faults_of_every_kind():
    runs = [counts_of(setup.site.shares, is_short=False) for setup in chosen(None, None, ["mysql"]).values()]
    rounds = [
        each
        for setup in SETUPS.values()
        for each in rounds_of(setup.site.shares, DATABASES[setup.source].own_faults, is_short=False)
    ]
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
    assert list(chosen(targets, only_on, ["mysql"])) == lanes


def test_the_follower_is_drilled_on_every_source_and_runs_on_mysql():
    parts = parts_of(chosen(None, None, None), None)
    assert {SETUPS[label].source for label in parts["follower"]} == {"mysql", "mariadb", "postgres"}
    assert {SETUPS[label].source for label in parts["runs"]} == {"mysql"}
    assert parts_of(chosen(None, None, ["postgres"]), None) == {"follower": ["postgres"]}
    assert parts_of(chosen(None, None, ["postgres"]), "runs") == {}
