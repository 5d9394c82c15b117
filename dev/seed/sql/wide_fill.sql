-- Adds the rows @done + 1 to @done + @size. Each text is a word and a number, such as 'lantern 40213'.

-- 53 words of one width, as bytes, so that picking one is a cheap MID.
SET @words = CAST(CONCAT(
    'account balance battery blanket cabinet captain channel chimney circuit compass ',
    'concert cottage crystal culture desktop diamond dolphin eclipse evening factory ',
    'feather fiction gallery garment glacier granite habitat harvest horizon journey ',
    'kitchen lantern leather library machine mineral morning network orchard package ',
    'pattern pelican picture quarter railway science shelter station thunder village ',
    'volcano weather whistle '
) AS BINARY);

INSERT INTO wide
SELECT
    id,
    CONCAT(MID(@words, CRC32(id * 101) % 53 * 8 + 1, 8), id * 263 % 99991),
    CONCAT(MID(@words, CRC32(id * 103) % 53 * 8 + 1, 8), id * 269 % 99991),
    CONCAT(MID(@words, CRC32(id * 107) % 53 * 8 + 1, 8), id * 271 % 99991),
    CONCAT(MID(@words, CRC32(id * 109) % 53 * 8 + 1, 8), id * 277 % 99991),
    IF(id % 3 = 0, NULL, CONCAT(MID(@words, CRC32(id * 113) % 53 * 8 + 1, 8), id * 281 % 99991)),
    CONCAT(MID(@words, CRC32(id * 127) % 53 * 8 + 1, 8), id * 283 % 99991),
    CONCAT(MID(@words, CRC32(id * 131) % 53 * 8 + 1, 8), id * 293 % 99991),
    CONCAT(MID(@words, CRC32(id * 137) % 53 * 8 + 1, 8), id * 307 % 99991),
    CONCAT(MID(@words, CRC32(id * 139) % 53 * 8 + 1, 8), id * 311 % 99991),
    IF(id % 7 = 0, NULL, CONCAT(MID(@words, CRC32(id * 149) % 53 * 8 + 1, 8), id * 313 % 99991)),
    CONCAT(MID(@words, CRC32(id * 151) % 53 * 8 + 1, 8), id * 317 % 99991),
    CONCAT(MID(@words, CRC32(id * 157) % 53 * 8 + 1, 8), id * 331 % 99991),
    CONCAT(MID(@words, CRC32(id * 163) % 53 * 8 + 1, 8), id * 337 % 99991),
    CONCAT(MID(@words, CRC32(id * 167) % 53 * 8 + 1, 8), id * 347 % 99991),
    IF(id % 11 = 0, NULL, CONCAT(MID(@words, CRC32(id * 173) % 53 * 8 + 1, 8), id * 349 % 99991)),
    CONCAT(MID(@words, CRC32(id * 179) % 53 * 8 + 1, 8), id * 353 % 99991),
    CONCAT(MID(@words, CRC32(id * 181) % 53 * 8 + 1, 8), id * 359 % 99991),
    CONCAT(MID(@words, CRC32(id * 191) % 53 * 8 + 1, 8), id * 367 % 99991),
    CONCAT(MID(@words, CRC32(id * 193) % 53 * 8 + 1, 8), id * 373 % 99991),
    IF(id % 13 = 0, NULL, CONCAT(MID(@words, CRC32(id * 197) % 53 * 8 + 1, 8), id * 379 % 99991)),
    CONCAT(MID(@words, CRC32(id * 199) % 53 * 8 + 1, 8), id * 383 % 99991),
    CONCAT(MID(@words, CRC32(id * 211) % 53 * 8 + 1, 8), id * 389 % 99991),
    CONCAT(MID(@words, CRC32(id * 223) % 53 * 8 + 1, 8), id * 397 % 99991),
    CONCAT(MID(@words, CRC32(id * 227) % 53 * 8 + 1, 8), id * 401 % 99991),
    IF(id % 17 = 0, NULL, CONCAT(MID(@words, CRC32(id * 229) % 53 * 8 + 1, 8), id * 409 % 99991)),
    CONCAT(MID(@words, CRC32(id * 233) % 53 * 8 + 1, 8), id * 419 % 99991),
    CONCAT(MID(@words, CRC32(id * 239) % 53 * 8 + 1, 8), id * 421 % 99991),
    CONCAT(MID(@words, CRC32(id * 241) % 53 * 8 + 1, 8), id * 431 % 99991),
    CONCAT(MID(@words, CRC32(id * 251) % 53 * 8 + 1, 8), id * 433 % 99991),
    IF(id % 19 = 0, NULL, CONCAT(MID(@words, CRC32(id * 257) % 53 * 8 + 1, 8), id * 439 % 99991)),
    created_ms,
    created_ms + CRC32(id * 7) * 5  -- up to 249 days later
FROM (
    SELECT @done + n AS id, 1704067200000 + CRC32(@done + n) * 7 AS created_ms  -- in 2024
    FROM number
    WHERE n <= @size
) AS batch;
