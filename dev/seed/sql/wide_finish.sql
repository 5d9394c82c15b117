-- Indexes are built last: one sort is far faster than millions of scattered inserts.
ALTER TABLE wide ADD KEY (created_ms), ADD KEY (updated_ms);

ANALYZE TABLE wide;

ALTER TABLE wide COMMENT 'seeded';
