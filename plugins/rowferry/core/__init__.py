"""The one idea, `mend`, and the decisions around it: ownership, the guard and rejects."""
