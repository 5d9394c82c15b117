"""`init` on PostgreSQL: what its catalog, types and SQL add to the drafting that test_init.py covers."""

import pytest
import yaml

from rowferry.scaffold.init import tree
from tests.contract.kits.postgres import opened

pytestmark = pytest.mark.engines("opensearch")
every_engine = pytest.mark.engines("solr", "opensearch", "elasticsearch")

LIBRARY = """
CREATE SCHEMA trade;
CREATE TYPE stage AS ENUM ('Draft', 'live');
CREATE DOMAIN label AS varchar(40);
CREATE DOMAIN short_label AS label;
CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW."Touched" := now(); RETURN NEW; END';
CREATE TABLE trade.publisher (country char(2), code int, name text, motto text, history text, api_key text,
    PRIMARY KEY (country, code));
CREATE TABLE "Book" (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), title text, teaser text, status stage,
    keywords label[], specs jsonb, cover bytea, words tsvector, shelf char(6), country char(2), code int,
    "Touched" timestamptz NOT NULL DEFAULT '2020-01-01 02:00+02',
    FOREIGN KEY (country, code) REFERENCES trade.publisher);
CREATE TRIGGER touch BEFORE UPDATE ON "Book" FOR EACH ROW EXECUTE FUNCTION touch();
CREATE TABLE author (id uuid PRIMARY KEY, name short_label);
CREATE TABLE book_author (book_id uuid REFERENCES "Book", author_id uuid REFERENCES author,
    PRIMARY KEY (book_id, author_id));
CREATE TABLE trade.book_text (book_id uuid REFERENCES "Book", locale char(5), title text,
    PRIMARY KEY (book_id, locale));
INSERT INTO trade.publisher VALUES ('is', 1, 'Fjord Press', 'Onward', repeat('long ', 60), 'hush');
INSERT INTO "Book" VALUES ('00000000-0000-0000-0000-000000000001', 'Salt Roads', '<p>A walrus</p>', 'live',
    '{sea,ice}', '{"pages": 90}', 'jpg', 'salt', 'A1', 'is', 1);
INSERT INTO "Book" (title, status) VALUES ('hush', 'Draft');
INSERT INTO author VALUES (gen_random_uuid(), 'Ada Quill');
INSERT INTO book_author SELECT b.id, a.id FROM "Book" b, author a;
INSERT INTO trade.book_text SELECT id, 'de', 'Salzwege' FROM "Book"
"""
BOOK = {
    "id": "00000000-0000-0000-0000-000000000001",
    "title": "Salt Roads",
    "teaser": "A walrus",
    "status": "live",
    "keywords": ["sea", "ice"],
    "specs": {"pages": 90},
    "shelf": "A1",
    "country": "is",
    "code": 1,
    "Touched": "2020-01-01T00:00:00Z",
    "publisher": {"name": "Fjord Press", "motto": "Onward"},
    "authors": ["Ada Quill"],
    "book_texts": {"de": "Salzwege"},
}


@pytest.fixture
def db():
    with opened("postgres") as database:
        yield database


@pytest.fixture
def reader(rowferry, db, name):
    """The source's login, which has no grants yet."""
    db.run(f"CREATE ROLE {name} LOGIN PASSWORD 'secret'")
    rowferry.connections.fields["source"] = db.connection | {"login": name, "password": "secret"}
    yield name
    db.run(f"DROP OWNED BY {name}; DROP ROLE {name}")


def job_of(rowferry):
    return yaml.safe_load(rowferry.job_file.read_text())


def test_a_draft_fits_the_types_and_follows_keys_across_schemas(rowferry, db):
    db.run(LIBRARY)

    said = rowferry.init("book").stdout

    assert rowferry.documents() == {BOOK["id"]: BOOK}
    assert "Book.words (the database's own search index)" in said
    job, sortable = job_of(rowferry), ["title", "publisher.name", "authors", "book_texts.*"]
    assert job["target"]["fields"] == dict.fromkeys(sortable, "sortable")
    assert job["source"]["updated_at"] == "Touched"


@pytest.mark.slow
@every_engine
def test_init_then_run_gives_searchable_documents_that_follow_changes(rowferry, db, engine, name):
    db.run(LIBRARY)

    rowferry.init("book")
    rowferry("run", name)

    book = BOOK | ({"specs": '{"pages":90}'} if engine.type == "solr" else {})
    assert engine.documents(name) == {book["id"]: engine.form(book["id"], book)}
    db.run("""UPDATE "Book" SET title = 'Pepper Roads'""")
    assert (rowferry.json("run", name)["mode"], engine.count(name, "pepper")) == ("sync", 1)


def test_a_partitioned_table_is_used_only_as_a_whole(rowferry, db):
    db.run("""CREATE SCHEMA parts;
        CREATE TABLE shop (id int PRIMARY KEY, name text) PARTITION BY HASH (id);
        CREATE TABLE shop_0 PARTITION OF shop FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        CREATE TABLE offer (shop int, name text) PARTITION BY LIST (name);
        CREATE TABLE parts.offer_a PARTITION OF offer (FOREIGN KEY (shop) REFERENCES shop)
            FOR VALUES IN ('a');
        CREATE TABLE offer_b PARTITION OF offer (FOREIGN KEY (shop) REFERENCES shop) DEFAULT;
        CREATE TABLE sale (id int, day date, shop int REFERENCES shop, PRIMARY KEY (id, day))
            PARTITION BY RANGE (day);
        CREATE TABLE sign (shop_id int, name text); CREATE TABLE sign_old () INHERITS (sign);
        CREATE INDEX ON sign (shop_id); CREATE INDEX ON sign_old (shop_id);
        INSERT INTO shop VALUES (1, 'Oak'); INSERT INTO offer VALUES (1, 'a'), (1, 'b');
        INSERT INTO sign_old VALUES (1, 'Open')""")

    assert "'shop_0' is a partition of 'shop'" in rowferry.init("shop_0", exits=1).stderr
    result = rowferry.init("shop")

    assert rowferry.documents() == {"1": {"id": 1, "name": "Oak", "offers": ["a", "b"], "signs": ["Open"]}}
    assert 'CREATE INDEX ON "offer" ("shop");' in result.stderr
    assert "Not followed: sale (its rows look like events" in result.stdout


def test_a_login_gets_the_tables_and_columns_that_it_may_read(rowferry, db, reader):
    db.run(f"""CREATE SCHEMA closed; CREATE TABLE closed.maker (id int PRIMARY KEY, name text);
        CREATE TABLE kind (id int PRIMARY KEY, name text);
        CREATE TABLE item (id int PRIMARY KEY, name text, margin int, maker int REFERENCES closed.maker,
            kind int REFERENCES kind);
        CREATE TABLE tag (item int REFERENCES item, name text, margin int);
        CREATE TABLE photo (id int PRIMARY KEY, item int REFERENCES item, name text);
        INSERT INTO item VALUES (1, 'saw', 5), (2, 'hush', 5);
        INSERT INTO tag VALUES (1, 'b', 0), (1, 'a', 1);
        ALTER TABLE item ENABLE ROW LEVEL SECURITY; CREATE POLICY first ON item USING (id = 1);
        GRANT SELECT ON closed.maker, kind TO {reader}; GRANT SELECT (id, name, maker) ON item TO {reader};
        GRANT SELECT (item, name) ON tag, photo TO {reader}""")

    assert "Grant it SELECT on the table, and USAGE" in rowferry.init("closed.maker", exits=1).stderr
    assert "may not read the primary key of 'photo'" in rowferry.init("photo", exits=1).stderr
    result = rowferry.init("item")

    assert rowferry.documents() == {"1": {"id": 1, "name": "saw", "tags": ["a", "b"]}}
    for line in (
        "item.margin (the login may not read it)",
        "closed.maker (the connection can't read",
        "photo (the login may not read its primary key)",
        "Row-level security applies to item.",
    ):
        assert line in result.output


def test_tables_are_named_as_the_search_path_finds_them(rowferry, db):
    db.run(f"""CREATE SCHEMA shop; CREATE SCHEMA attic;
        ALTER DATABASE {db.name} SET search_path = shop, public;
        ALTER DATABASE {db.name} SET TimeZone = 'Asia/Tokyo';
        CREATE TABLE public.item (id int PRIMARY KEY, name text); CREATE TABLE attic.box (id int PRIMARY KEY);
        CREATE TABLE shop.item (id int PRIMARY KEY, made timestamp, model int REFERENCES public.item)""")

    assert "Did you mean 'attic.box'?" in rowferry.init("box", exits=1).stderr
    assert "PostgreSQL's clock is in the zone Asia/Tokyo" in rowferry.init("shop.item").stderr

    source = job_of(rowferry)["source"]
    assert (source["table"], source["children"]["model_item"]["table"]) == ("item", "public.item")


@pytest.mark.slow
@every_engine
def test_odd_names_give_a_job_that_runs(rowferry, db, engine, name):
    db.run('''CREATE SCHEMA "a.b`c"; CREATE TABLE "a.b`c"."v1.0: 5% ""x""" ("no" int PRIMARY KEY, "a,b" text);
        CREATE TABLE "Order.s" ("on" int PRIMARY KEY, "Name" text, name text, "Unit Price" int, "tax%s" int,
            "it's ""x""" char(3), "yes" int REFERENCES "a.b`c"."v1.0: 5% ""x""");
        INSERT INTO "a.b`c"."v1.0: 5% ""x""" VALUES (7, 'text');
        INSERT INTO "Order.s" VALUES (1, 'big', 'small', 2, 3, 'x', 7)''')

    rowferry.init('public."Order.s"')
    rowferry("run", name)

    document = {"on": 1, "Name": "big", "name": "small", "Unit_Price": 2, "tax_s": 3, "it_s_x": "x", "yes": 7}
    assert engine.documents(name) == {"1": engine.form("1", document | {"yes_v1_0_5_x": "text"})}


@pytest.mark.slow
def test_joins_and_attributes_are_guessed_without_foreign_keys(rowferry, db, engine, name):
    db.run(r"""CREATE TABLE users (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), name text);
        CREATE TABLE posts (id serial PRIMARY KEY, author uuid, status text DEFAULT 'published', type text,
            body bytea);
        CREATE TABLE post_meta (post_id int, key text, value jsonb, PRIMARY KEY (post_id, key));
        CREATE TABLE stock (product_id int PRIMARY KEY, in_stock int);
        CREATE INDEX ON posts (author);
        INSERT INTO users (name) VALUES ('Ada');
        INSERT INTO posts (author, type, body) SELECT id, type, 'It whistles'
            FROM users, unnest(ARRAY['product', 'it''s a\b', 'revision']) type;
        INSERT INTO post_meta VALUES (1, 'weight', '9.5'), (1, 'lid', '"teal"'), (1, 'api_key', '"hush"');
        INSERT INTO stock VALUES (1, 4);
        CREATE MATERIALIZED VIEW post_words AS SELECT id AS post_id, type AS name FROM posts;
        CREATE INDEX ON post_words (post_id)""")

    said = rowferry.init("posts").stdout
    rowferry("run", name)

    documents = engine.documents(name)
    assert sorted(documents) == ["1", "2"]
    assert [documents["1"][field] for field in ("body", "author_users", "attributes", "stock")] == [
        "It whistles",
        "Ada",
        {"lid": "teal", "weight": 9.5},
        {"in_stock": 4},
    ]
    assert "post_words (a materialized view" in said


@pytest.mark.slow
def test_a_join_that_a_job_could_not_make_cheaply_or_exactly_is_left_out(rowferry, db):
    db.run("""CREATE TABLE size (id float PRIMARY KEY, name text);
        CREATE TABLE item (id int PRIMARY KEY, size float REFERENCES size);
        CREATE TABLE tag (item int REFERENCES item, name text)""")
    db.fill("item", 100)
    db.fill("tag", tree.MAX_UNINDEXED_ROWS + 1, "n % 100 + 1, 'x'")

    said = rowferry.init("item").stdout

    assert "tag (item has no index)" in said and "size (the connection can't read or join it)" in said
    assert rowferry.documents()["1"] == {"id": 1}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["VIEW", "MATERIALIZED VIEW"])
def test_a_view_needs_its_key_named(rowferry, db, kind):
    db.run(f"""CREATE TABLE brand (id int PRIMARY KEY, name text); INSERT INTO brand VALUES (1, 'Fern');
        CREATE {kind} v AS SELECT 'a' AS "Code", 1 AS brand_id""")

    assert "--key" in rowferry.init("v", exits=1).stderr
    rowferry.init("v", "--key", "code")

    assert rowferry.documents() == {"a": {"Code": "a", "brand_id": 1, "brand": "Fern"}}
