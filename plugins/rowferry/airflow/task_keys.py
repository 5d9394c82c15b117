"""The keys under which tasks store XComs and task state, and the page reads them."""

PLAN_KEY = "plan"
FAILURE_KEY = "failure"
CHECKPOINT_KEY = "rowferry_checkpoint"
# The follower's task state: each job's `Position` by the job's name, without the source's own position.
POSITIONS_KEY = "rowferry_positions"
# The tags by which a follower's DAG is known.
FOLLOWER_TAGS = frozenset({"rowferry", "follower"})
