-- The PostgreSQL table that the job products_to_postgres fills.
CREATE TABLE IF NOT EXISTS product (
    id integer PRIMARY KEY,
    name text NOT NULL,
    brand_id integer,
    channels text[] NOT NULL,
    price numeric(10, 2) NOT NULL,
    dimensions jsonb,
    updated_at timestamptz NOT NULL
);
CREATE INDEX IF NOT EXISTS product_brand ON product (brand_id);
CREATE INDEX IF NOT EXISTS product_updated_at ON product (updated_at);
