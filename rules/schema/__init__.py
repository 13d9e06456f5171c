"""The pydantic models of the rules file."""
