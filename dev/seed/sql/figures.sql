DROP TABLE IF EXISTS daily_figure;

CREATE TABLE daily_figure (
    region VARCHAR(8) NOT NULL,
    day DATE NOT NULL,
    id INT NOT NULL COMMENT 'the shop',
    orders INT NOT NULL,
    revenue DECIMAL(12, 2) NOT NULL,
    note VARCHAR(64),
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    PRIMARY KEY (region, day, id),
    KEY (updated_at)
) CHARSET utf8mb4;

-- Twelve shops in each of four regions, for sixty days.
INSERT INTO daily_figure
SELECT
    ELT(1 + shop % 4, 'east', 'north', 'south', 'west'),
    day,
    shop,
    CRC32(CONCAT(shop, day)) % 200,
    CRC32(CONCAT(day, shop)) % 1000000 / 100,
    IF(CRC32(CONCAT(shop, day)) % 20 = 0, 'stocktaking', NULL),
    day + INTERVAL 1 DAY
FROM (
    SELECT 1 + (n - 1) % 48 AS shop, DATE '2025-01-01' + INTERVAL (n - 1) DIV 48 DAY AS day
    FROM number
    WHERE n <= 48 * 60
) AS shop_days;
