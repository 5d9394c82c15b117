"""The job file: its model, and how it is read. Nothing here opens a connection."""
