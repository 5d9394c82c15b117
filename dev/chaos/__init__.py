"""Rebuilds and syncs under a real scheduler, while faults are injected. See docs/faults.md."""
