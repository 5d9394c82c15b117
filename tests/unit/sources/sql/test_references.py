"""Finding the tables that SQL names."""

import pytest

from rowferry.sources.sql.changes.dependencies.references import references


@pytest.mark.parametrize(
    ("text", "tables"),
    [
        ("SELECT 1 FROM a, `b``.c` x JOIN (d, e.f) ON x.i = d.i, g WHERE h IN (i, j)", "a,`b``.c`,d,e.f,g"),
        ("SELECT TRIM('x' FROM a), EXTRACT(DAY FROM b) FROM c ORDER BY d, e", "c"),
        ("BEGIN FETCH NEXT FROM a INTO b; SELECT x INTO y FROM c; SELECT x FROM d INTO e, f; END", "c,d"),
        ("WITH a AS (SELECT 1 FROM b), c (x) AS (TABLE d) SELECT * FROM a, c, (SELECT y FROM e) f", "b,d,e"),
        ("SELECT 1--1, 'it''s FROM a' /* FROM b */ /*!80000 FROM c */ -- , d\n # , e", "c"),
        ("SELECT 1 /*!50000 FROM */ a", "a"),
        ("SELECT t.from FROM a t USE INDEX FOR ORDER BY (i), b FORCE KEY FOR JOIN (j, k), 1c", "a,b,1c"),
        ("SELECT 1 FROM DUAL UNION SELECT 1 FROM a, JSON_TABLE(a.j, '$' COLUMNS (x INT PATH '$')) j", "a"),
        ('SELECT STRAIGHT_JOIN x FROM "a b" STRAIGHT_JOIN किताब, LATERAL (SELECT 1 FROM c) d', "a b,किताब,c"),
    ],
)
def test_the_tables_that_sql_names(text, tables):
    assert ",".join(map(str, references(text).tables)) == tables


@pytest.mark.parametrize(
    ("text", "tables", "calls"),
    [
        ('SELECT 1 FROM ONLY Shop.Item JOIN "Tag" USING (id)', "shop.item,Tag", "using"),
        ("SELECT doc #> '{a}', '\\' FROM a, E'\\' FROM no' JOIN b", "a,b", ""),
        ("SELECT $x$ FROM no $x$ /* /* FROM no */ it's */ FROM a --FROM no", "a", ""),
        ("BEGIN PERFORM 1 FROM a, rows_of(1) r, LATERAL s.f(r); END", "a", "rows_of,s.f"),
        ("WITH a AS (SELECT 1 FROM a) TABLE a", "a,a", "as"),
    ],
)
def test_postgresqls_sql_gives_every_name_that_may_be_a_table_or_a_call(text, tables, calls):
    found = references(text, "postgres")
    assert ",".join(map(str, found.tables)) == tables
    assert ",".join(str(call.name) for call in found.calls) == calls
