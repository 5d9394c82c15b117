"""The follower: a process that delivers the changes of one or more jobs as they are committed.

A *reader* for each server waits on its log (`sources/sql/changes/binlog/reader.py`). Each job has an
*applier*, which watches the target and stores the position, and two *lanes*, which mend keys. The fast lane
takes the small changes, and puts the others on the job's *queue*, from which the slow lane takes them.

The applier keeps its job in `followed_job.py` and its place in `continuity.py`. `choice.py` says what the
lanes build, `heartbeat.py` stores, and `repairs.py` asks for runs.

`follower.py` is the process, and `host.py` is what it needs of Airflow or of a terminal.
"""
