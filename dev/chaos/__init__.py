"""Runs of one job, under a real scheduler and beside it, while faults are injected. See docs/faults.md."""
