"""What Rowferry stores about a job: its records, the stores that hold them, and its rejects."""
