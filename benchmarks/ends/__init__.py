"""Benchmarks of the ends other than search engines."""
