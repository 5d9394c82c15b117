"""The parts that measure following a database's log."""
