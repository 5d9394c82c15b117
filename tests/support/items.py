"""A small table, for tests of what runs do rather than of what documents hold."""

SYNCED = {"table": "t", "updated_at": "at", "columns": ["id", "v"]}
# `v` as a keyword: both engines refuse this value.
KEYWORD, TOO_LONG = {"fields": {"v": "keyword"}}, "REPEAT('x', 33000)"


def create(db, count):
    db.run(
        "CREATE TABLE t (id INT PRIMARY KEY, v TEXT, at TIMESTAMP DEFAULT NOW() ON UPDATE NOW(), KEY (at))"
    )
    fill(db, count)


def fill(db, count, first=1):
    db.fill("t", count, f"n + {first - 1}, 'old', '2020-01-01'")


def in_source(db):
    return {str(id): v for id, v in db.run("SELECT id, v FROM t")}


def in_index(engine, name):
    return {id: document.get("v") for id, document in engine.documents(name).items()}
