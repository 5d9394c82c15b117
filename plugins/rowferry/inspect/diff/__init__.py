"""How the documents of the job as it is on disk would differ from the live ones. Nothing here writes."""
