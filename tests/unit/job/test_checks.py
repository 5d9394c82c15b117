"""`target.checks` in a job file."""

import pytest

from rowferry.errors import PermanentError
from rowferry.job import resolved
from rowferry.job.loader import parse_text
from rowferry.util.lucene_syntax import field_names, with_explicit_negation


def job(checks, target="type: solr, conn_id: s, name: t"):
    return parse_text(f"source: {{conn_id: db, table: t}}\ntarget: {{{target}, checks: [{checks}]}}", "job")


def test_ids_and_queries_are_read_as_written():
    listed, single = job("{query: 0170, finds: [17, 010, 7:12, 1.50, no]}, {query: a, finds: 3}").checks
    assert (listed.query, listed.finds, single.finds) == ("0170", ["17", "010", "7:12", "1.50", "no"], ["3"])


@pytest.mark.parametrize(
    ("check", "said"),
    [
        ("{query: a}", "target.checks.0: this check expects nothing"),
        ("{query: ' ', at_least: 1}", "is blank"),
        ("{query: a, at_least: 0}", "at_least: .* greater than or equal to 1"),
        ("{query: a, within: 0.1}", "such as 10%"),
        ("{query: a, finds: []}", "finds: .* at least 1"),
        (f"{{query: a, finds: {list(range(11))}}}", "at most 10 ids"),
        ("{query: 'a {!terms f=id}1', at_least: 1}", "Solr's own"),
        ("""{query: '+_query_:"a"', at_least: 1}""", "Solr's own"),
    ],
)
def test_a_wrong_check_is_refused(check, said):
    with pytest.raises(PermanentError, match=said):
        job(check)


@pytest.mark.parametrize(
    "target", ["type: solr, conn_id: s, name: t, in_place: true", "type: kafka, conn_id: k, topic: t"]
)
def test_only_a_target_with_generations_to_search_has_checks(target):
    with pytest.raises(PermanentError, match=r"'checks' .* Remove"):
        job("{query: a, at_least: 1}", target)


def test_within_includes_its_bounds():
    (check,) = job("{query: a, within: 0.7 %}").checks
    assert [check.tolerates(count, 1000) for count in (992, 993, 1007, 1008)] == [False, True, True, False]


def test_a_stored_job_has_the_checks_of_the_job_on_disk():
    on_disk = job("{query: b, within: 5%, finds: [1]}")
    stored = resolved.to_yaml(job("{query: a, at_least: 1}"))
    assert stored == resolved.to_yaml(on_disk)
    assert resolved.from_yaml(stored, on_disk).checks == on_disk.checks


def test_the_fields_of_a_query():
    query = r'a:1 -(b.c:"x:y" OR d\ e : [1:0 TO *}) +f:/g:h/ i\:j *:* k.\*:l a:2'
    assert field_names(query) == ["a", "b.c", "d e", "f"]


@pytest.mark.parametrize(
    ("query", "explicit"),
    [
        ("-a AND NOT b:[1 TO 2]", "*:* -a AND NOT b:[1 TO 2]"),
        ("a AND (NOT (b c)) d:(!e)", "a AND (*:* NOT (b c)) d:(*:* !e)"),
        ('(a -b) "(-c)" n:(1 OR \\-2)', '(a -b) "(-c)" n:(1 OR \\-2)'),
    ],
)
def test_a_group_that_only_excludes_starts_from_all(query, explicit):
    assert with_explicit_negation(query) == explicit
