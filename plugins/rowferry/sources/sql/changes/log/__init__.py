"""The change feed of a server's log, whichever kind that is. `base.py` says what it needs of one.

`feed.py` is what the source calls: it turns a log range into splits and keys. For a follower, `reader.py`
streams a server's log once for all jobs, and `tail.py` decodes one job's share.
"""
