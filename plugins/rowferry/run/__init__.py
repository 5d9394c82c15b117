"""The four steps of every run: plan, load, verify, publish."""
