"""Waits until the transactions in the log are visible to SELECT."""
