-- The MySQL table that the job file_to_table fills.
CREATE TABLE IF NOT EXISTS store (
    code CHAR(3) NOT NULL PRIMARY KEY,
    name VARCHAR(80) NOT NULL,
    postcode VARCHAR(10),
    opened_on DATE,
    floor_m2 DECIMAL(7, 2),
    note TEXT
) CHARSET utf8mb4;
