"""MySQL's binary log.

`change_log.py` gives it to the change feed. It reads through `log.py`, which resumes from a position,
`transactions.py`, which groups events, and `changes.py`, which finds the changes in each transaction. Below
those, `protocol/` gives events, `rows/` decodes row events, and `statements/` judges statements such as DDL.
"""
