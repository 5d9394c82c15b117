"""The options in a job file, and the file of synonyms as people save it."""

import pytest

from rowferry.errors import PermanentError
from rowferry.job.include import Include
from rowferry.job.loader import parse_text
from rowferry.job.synonyms import as_line, read_synonyms

INDEX = "type: solr, conn_id: s, name: n"


def target(text, kind=INDEX):
    return parse_text(f"source: {{conn_id: db, table: t}}\ntarget: {{{kind}, {text}}}", "job").target


def rules(tmp_path, text):
    (tmp_path / "s.txt").write_bytes(text.encode())
    return list(map(as_line, read_synonyms(Include(tmp_path), "s.txt")))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            "fields: {a: {type: text, language: german}}",
            "a.language: unknown language 'german'. Use one of: ar",
        ),
        ("fields: {a: {type: text, langauge: de}}", "fields.a: unknown key 'langauge'.*'language'"),
        ("fields: {a: {type: txt}}", "unknown type 'txt'.*path.*vector"),
        ("fields: {a: {language: de}}", "fields.a.type: this key is required"),
        ("fields: {a: vector}", "Write {type: vector, dims: 384}"),
        ("fields: {a: {type: vector}}", "needs 'dims'"),
        ("fields: {a: {type: long, autocomplete: true}}", "'autocomplete' is for text"),
        ("fields: {a: {type: keyword, language: de}}", "Add `search: true`"),
        ("in_place: true, synonyms: s.txt", "Remove 'synonyms', and set it in your schema"),
        ("in_place: true, fields: {a: {type: text, language: de}}", "Remove 'language' of 'a'"),
    ],
)
def test_a_wrong_option_is_named(text, said):
    with pytest.raises(PermanentError, match=said):
        target(text)


def test_only_an_index_takes_the_options_of_a_search():
    with pytest.raises(PermanentError, match="'search' of 'a' is for Solr and Elasticsearch"):
        target("fields: {a: {type: keyword, search: true}}", "type: kafka, conn_id: k, topic: t")


def test_norwegian_is_no_boolean():
    assert target("fields: {a: {type: text, language: no}}").fields["a"].language == "no"


@pytest.mark.parametrize(
    "text",
    [
        "café table, bistro\ntv => telly, c#",
        "\ufeff# note\r\n\r\n  cafe\u0301  table ,bistro,,\r\n,,,\r\ntv=>telly,c#  # a note\r\n",
        '"# note, quoted"\r"café\xa0table","bistro"\r"tv => telly, c#"\r',
        "café table\uff0cbistro\t\ntv\t=>\ttelly\u3001c#",
    ],
)
def test_synonyms_as_they_are_saved(tmp_path, text):
    assert rules(tmp_path, text) == ["café table,bistro", r"tv=>telly,c\#"]


def test_an_escaped_sign_is_part_of_its_term(tmp_path):
    assert rules(tmp_path, r"1\,000, a\=>b, size #2") == [r"1\,000,a\=>b,size \#2"]


@pytest.mark.parametrize(
    "line",
    ["a;b", "a\tb", "a b", "a -> b, c", "a = b, c", "a =>", "=> b", "a => b => c", "and, &", "half, ½"],
)
def test_a_line_that_would_be_misread_is_named(tmp_path, line):
    with pytest.raises(PermanentError, match=r"s\.txt, line 2: "):
        rules(tmp_path, f"x, y\n{line}")
