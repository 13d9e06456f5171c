"""What several checks and the backend need to know about a program."""
