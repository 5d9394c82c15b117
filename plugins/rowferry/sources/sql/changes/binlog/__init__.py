"""Change capture from MySQL's binary log.

`feed.py` is what the source calls: it turns a log range into splits and keys. It reads through `log.py`,
which resumes from a position, `transactions.py`, which groups events, and `changes.py`, which finds the
changes in each transaction. Below those, `protocol/` gives events, `rows/` decodes row events, and
`statements/` judges DDL and other statements. For a follower, `reader.py` streams a server's log once for all
jobs, and `tail.py` decodes one job's share.
"""
