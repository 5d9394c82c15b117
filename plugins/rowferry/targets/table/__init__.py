"""An existing MySQL or PostgreSQL table."""
