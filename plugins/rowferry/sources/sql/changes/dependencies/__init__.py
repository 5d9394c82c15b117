"""Maps a changed row of any table that a job reads to the keys of the documents that depend on it.

`key_paths.py` defines the terms. `watches.py` builds a job's watches, from the lineage of its SQL
(`tracing.py`) and its foreign keys (`cascades.py`). `affected_keys.py` applies them to the log's rows.
`read_columns.py` tells which updates matter at all.
"""
