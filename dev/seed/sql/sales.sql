-- Four sales of each of the catalogue's products, over the year 2024.

DROP TABLE IF EXISTS sale, region;

CREATE TABLE region (
    id INT NOT NULL PRIMARY KEY,
    name VARCHAR(40) NOT NULL
) CHARSET utf8mb4;

CREATE TABLE sale (
    id INT NOT NULL PRIMARY KEY,
    product_id INT NOT NULL,
    region_id INT NOT NULL,
    quantity INT NOT NULL,
    amount DECIMAL(10, 2) NOT NULL,
    sold_on DATE NOT NULL
) CHARSET utf8mb4;

INSERT INTO region VALUES
    (1, 'Bayern'), (2, 'Île-de-France'), (3, 'Lombardia'), (4, 'New England'), (5, 'Skåne'),
    (6, '华东地区'), (7, '粤港澳大湾区');

INSERT INTO sale
SELECT
    id * 4 + n,
    id,
    1 + LEAST(CRC32(CONCAT('a', id, '-', n)) % 7, CRC32(MD5(id * 4 + n)) % 9),
    1 + (id + n) % 3,
    list_price * (1 + (id + n) % 3),
    '2024-01-01' + INTERVAL CRC32(SHA1(id * 4 + n)) % 366 DAY
FROM product JOIN number ON n <= 4;

ALTER TABLE sale COMMENT 'seeded';
