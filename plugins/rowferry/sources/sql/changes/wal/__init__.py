"""PostgreSQL's write-ahead log, through logical decoding with the built-in plugin pgoutput.

`change_log.py` gives it to the change feed, and `following.py` to a follower. The job's `slot.py` only keeps
the WAL. Every read goes through a temporary copy of it (`stream.py`, over `client.py`), so reads may overlap
and consume nothing. `decoder.py` finds the changes in a transaction, `server.py` tells where the log ends and
what is visible, `tables.py` what lies behind the job's tables, and `settings.py` what is missing.
"""
