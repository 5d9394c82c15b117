"""The session, types and catalog of PostgreSQL."""
