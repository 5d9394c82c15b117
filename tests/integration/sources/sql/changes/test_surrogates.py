"""An emoji that is stored as its two halves is no text, and costs at most the document that holds it."""

import pytest

from tests.support.following import FAMILY

pytestmark = pytest.mark.engines("opensearch")

HALVES = "_ucs2 x'0068D83DDE00'"


def run(ferry, mode, charset="ucs2"):
    """The number of rejects. Only in ucs2 can MySQL look such a text up."""
    outcome = ferry.run(mode)
    assert outcome.mode == ("reconcile" if mode == "sync" and charset != "ucs2" else mode)
    return outcome.total.rejected


@pytest.mark.parametrize("charset", ["ucs2", "utf8mb4 COLLATE utf8mb4_bin"])
def test_in_a_key(db, ferry, engine, name, charset):
    db.run(f"""CREATE TABLE p (id VARCHAR(9) CHARSET {charset} PRIMARY KEY);
        CREATE TABLE c (id INT PRIMARY KEY, p_id VARCHAR(9) CHARSET {charset});
        INSERT INTO p VALUES ('a'), ('h'), ({HALVES}), ('x'), ('z')""")
    ferry.define(FAMILY, max_rejects=2, page_size=2)
    assert run(ferry, "rebuild") == 1
    assert engine.documents(name).keys() == {"a", "h", "x", "z"}
    db.run(
        f"INSERT INTO p VALUES (CONCAT(_ucs2 x'006B', {HALVES})), ('b'); INSERT INTO c VALUES (1, {HALVES})"
    )
    assert run(ferry, "sync", charset) == run(ferry, "reconcile") == 2
    assert engine.documents(name).keys() == {"a", "b", "h", "x", "z"}
    db.run("DELETE FROM p WHERE id LIKE 'k%'; UPDATE p SET id = 'mended' WHERE LENGTH(id) > 2")
    assert run(ferry, "sync" if charset == "ucs2" else "rebuild") == 0
    assert engine.documents(name).keys() == {"a", "b", "h", "mended", "x", "z"}


@pytest.mark.parametrize("charset", ["ucs2", "utf8mb4"])
@pytest.mark.mysql_only
def test_in_a_value_a_join_column_or_a_fields_name(db, ferry, engine, name, charset):
    text = f"VARCHAR(9) CHARSET {charset}"
    db.run(f"""CREATE TABLE tag (code {text} PRIMARY KEY);
        CREATE TABLE p (id INT PRIMARY KEY, code {text}, s {text});
        CREATE TABLE c (id INT PRIMARY KEY, code {text}, s {text}, tag {text},
            FOREIGN KEY (tag) REFERENCES tag (code) ON DELETE CASCADE);
        INSERT INTO tag VALUES ({HALVES}), ('é');
        INSERT INTO p VALUES (1, 'a', 'a'), (2, 'b', 'b'), (6, 'f', 'f');
        INSERT INTO c VALUES (1, 'a', 'n', {HALVES})""")
    kids = {"table": "c", "join": {"code": "code"}, "value": "id", "by": "s"}
    ferry.define({"table": "p", "binlog": True, "children": {"kids": kids}}, max_rejects=3).run()
    assert engine.documents(name).keys() == {"2", "6"}
    db.run(f"""INSERT INTO p VALUES (3, {HALVES}, 'c'), (4, 'd', {HALVES}), (5, 'e', 'e'); DELETE FROM tag;
        INSERT INTO c VALUES (2, 'b', 'n', NULL), (3, {HALVES}, 'n', NULL), (4, 'f', {HALVES}, NULL)""")
    for mode in ("sync", "rebuild"):
        assert run(ferry, mode, charset) == 3
        held = {id: one.get("kids") or None for id, one in engine.documents(name).items() if id != "6"}
        assert held == {"1": None, "2": {"n": 2}, "5": None}
