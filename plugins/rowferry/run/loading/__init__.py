"""What `load` does with a split: the page loop, its checkpoint, its pace and the row-hash cache."""
