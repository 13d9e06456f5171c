"""Follows registers and masks between ops, through the passes that PTOAS runs on them."""
