"""What each op does when it runs, by family."""
