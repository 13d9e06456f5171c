"""Checks that every layer, the installed frontends and a real `ptoas` agree with the rules."""
