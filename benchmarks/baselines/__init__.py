"""Other ways to deliver the same documents into the same mapping."""
