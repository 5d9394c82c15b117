"""Delimited text, JSON Lines, Parquet and plain lines as a source."""
