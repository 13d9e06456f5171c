"""What a check reports, and how it is worded and rendered."""
