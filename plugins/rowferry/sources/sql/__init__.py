"""Rows of a SQL database, with their children, read in keyset pages."""
