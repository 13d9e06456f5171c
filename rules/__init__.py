"""The rules file, the models that check and compile it, and the table they compile it to."""
