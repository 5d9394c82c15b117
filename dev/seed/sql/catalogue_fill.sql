-- Adds the products @done + 1 to @done + @size, with their children.
-- CRC32(id * prime) stands in for a random number; another prime gives an unrelated one.
-- A join to slot gives each parent up to four rows. ORDER BY makes InnoDB append instead of splitting pages.

TRUNCATE batch;

INSERT INTO batch
SELECT
    id, CRC32(id * 101) % 23, CRC32(id * 103) % 11, 100 + CRC32(id * 107) % 900,
    -- Scattered over 90 weeks but rising within each, which keeps the updated_at indexes cheap to fill.
    TIMESTAMP '2024-01-02 00:00:00' + INTERVAL CRC32(id * 109) % 90 WEEK + INTERVAL id % 604800 SECOND
FROM (SELECT @done + n AS id FROM number WHERE n <= @size) AS ids;

INSERT INTO product (
    id, sku, name, description, status, energy_class, channels, list_price, weight_g, dimensions,
    released_on, brand_id, tax_class_id, updated_at
)
SELECT
    b.id,
    CONCAT('P', 10000000 + b.id),
    CONCAT_WS(' ', adjective.en, noun.en, model),
    IF(b.id % 17 = 0, NULL, CONCAT(
        '<p>The <b>', LOWER(adjective.en), ' ', LOWER(noun.en), '</b> that ', claim, '. Made of <em>',
        ELT(1 + CRC32(b.id * 113) % 5, 'brushed steel', 'aluminium', 'bamboo', 'recycled plastic', 'ceramic'),
        '</em> and ',
        ELT(1 + CRC32(b.id * 127) % 3, 'easy to clean', 'built to last', 'ready in seconds'), '.</p>'
    )),
    IF(CRC32(b.id * 131) % 20 = 0, 'hidden', 'active'),
    ELT(1 + CRC32(b.id * 137) % 7, 'A', 'B', 'C', 'D', 'E'),  -- NULL past the list's end
    MAKE_SET(CRC32(b.id * 139) % 8, 'web', 'app', 'store'),
    9.99 + CRC32(b.id * 149) % 390,
    IF(b.id % 13 = 0, NULL, 100 + CRC32(b.id * 151) % 4900),
    IF(b.id % 7 = 0, NULL, JSON_OBJECT(
        'width_mm', 50 + CRC32(b.id * 157) % 400, 'height_mm', 50 + CRC32(b.id * 163) % 400
    )),
    IF(b.id % 11 = 0, NULL, DATE '2018-01-01' + INTERVAL CRC32(b.id * 167) % 2190 DAY),
    IF(b.id % 97 = 0, NULL, 1 + CRC32(b.id * 173) % 200),
    1 + CRC32(b.id * 179) % 3,
    touched
FROM batch AS b
STRAIGHT_JOIN noun ON noun.id = noun_id
STRAIGHT_JOIN adjective ON adjective.id = adjective_id
ORDER BY b.id;

-- One product in 50 has no children at all.
DELETE FROM batch WHERE id % 50 = 0;

INSERT INTO product_translation (product_id, locale, name, tagline, updated_at)
SELECT
    b.id,
    ELT(n, 'de', 'en', 'zh'),
    ELT(
        n,
        CONCAT(noun.de, ' ', model, ', ', adjective.de),
        CONCAT_WS(' ', adjective.en, noun.en, model),
        CONCAT(adjective.zh, noun.zh, ' ', model)
    ),
    IF((b.id + n) % 5 = 0, NULL, ELT(n, 'Für jeden Tag gemacht', CONCAT('It ', claim), '为日常生活而设计')),
    touched + INTERVAL n HOUR
FROM batch AS b
STRAIGHT_JOIN noun ON noun.id = noun_id
STRAIGHT_JOIN adjective ON adjective.id = adjective_id
STRAIGHT_JOIN slot ON n <= 2 + CRC32(b.id * 181) % 2
ORDER BY b.id, n;

INSERT INTO product_category (product_id, category_id, updated_at)
SELECT b.id, ELT(n, category_id, 12, 13), touched + INTERVAL n HOUR
FROM batch AS b
STRAIGHT_JOIN noun ON noun.id = noun_id
STRAIGHT_JOIN slot ON n <= 1 + CRC32(b.id * 191) % 3
ORDER BY b.id, n;

INSERT INTO product_attribute (product_id, attribute_id, amount, updated_at)
SELECT id, 1 + (CRC32(id * 193) + n * 2) % 7, 1 + CRC32(id * 197 + n) % 99, touched + INTERVAL n HOUR
FROM batch JOIN slot ON n <= 1 + CRC32(id * 199) % 4
ORDER BY 1, 2;

INSERT INTO product_tag (product_id, tag_id, updated_at)
SELECT id, 1 + (CRC32(id * 211) + n * 3) % 11, touched + INTERVAL n HOUR
FROM batch JOIN slot ON n <= CRC32(id * 223) % 5
ORDER BY 1, 2;

INSERT INTO product_supplier (product_id, supplier_id, lead_days, updated_at)
SELECT id, 1 + (CRC32(id * 227) + n * 8) % 35, NULLIF(CRC32(id * 229 + n) % 21, 0), touched + INTERVAL n HOUR
FROM batch JOIN slot ON n <= 1 + CRC32(id * 233) % 3
ORDER BY 1, 2;

INSERT INTO promotion (product_id, percent_off, updated_at)
SELECT id, 5 + 5 * (CRC32(id * 239) % 9), touched FROM batch WHERE CRC32(id * 241) % 7 = 0;

INSERT INTO image (id, product_id, position, url, updated_at)
SELECT
    id * 4 + n, id, 1 + (id + n) % 4, CONCAT('https://shop.example/images/', id, '-', n, '.jpg'),
    touched + INTERVAL n HOUR
FROM batch JOIN slot ON n <= 1 + CRC32(id * 251) % 4
ORDER BY 1;

INSERT INTO review (id, product_id, customer_id, stars, body, verified, posted_at, updated_at)
SELECT
    id,
    product_id,
    IF(id % 9 = 0, NULL, 1 + CRC32(id * 257) % 2000),
    stars,
    IF(id % 7 = 0, NULL, CONCAT_WS(
        ' ',
        ELT(stars, 'Broke within a week.', 'Feels flimsy.', 'Does the job.', 'Good value.', 'Love it! 👍'),
        ELT(1 + CRC32(id * 263) % 5, 'Arrived early.', 'The manual is thin.', 'Bought as a present.', 'Used daily.')
    )),
    id % 3 > 0,
    posted_at,
    posted_at
FROM (
    SELECT
        id * 4 + n AS id, id AS product_id, LEAST(5, 1 + CRC32(id * 269 + n) % 7) AS stars,
        touched + INTERVAL CRC32(id * 271 + n) % 9 DAY AS posted_at
    FROM batch JOIN slot ON n <= CRC32(id * 277) % 5
) AS written
ORDER BY id;

INSERT INTO variant (id, product_id, sku, barcode, updated_at)
SELECT
    id * 4 + n, id, CONCAT('P', 10000000 + id, '-', n), IF((id + n) % 9 = 0, NULL, 2000000000000 + id * 4 + n),
    touched + INTERVAL n HOUR
FROM batch JOIN slot ON n <= 1 + CRC32(id * 281) % 3
ORDER BY 1;

SET @last_variant_done = @done * 4 + 4;

-- A colour, and for some a size.
INSERT INTO variant_option (variant_id, option_value_id, updated_at)
SELECT id, IF(n = 1, 1 + id % 7, 8 + id % 3), updated_at
FROM variant JOIN slot ON n <= 1 + CRC32(product_id * 283) % 2
WHERE id > @last_variant_done
ORDER BY 1, 2;

INSERT INTO price (variant_id, currency_code, amount, updated_at)
SELECT v.id, code, ROUND((list_price + (v.id - 1) % 4 * 5) * per_euro, 2), v.updated_at
FROM variant AS v
STRAIGHT_JOIN product ON product.id = product_id
STRAIGHT_JOIN currency ON FIELD(code, 'EUR', 'USD', 'CNY') <= 1 + CRC32(product_id * 293) % 3
WHERE v.id > @last_variant_done
ORDER BY 1, 2;

INSERT INTO stock (variant_id, warehouse_id, quantity, reserved, updated_at)
SELECT id, 1 + (id + n * 2) % 5, 3 + CRC32(id * 307 + n) % 200, CRC32(id * 311 + n) % 4, updated_at
FROM variant JOIN slot ON n <= CRC32(id * 313) % 3
WHERE id > @last_variant_done
ORDER BY 1, 2;
