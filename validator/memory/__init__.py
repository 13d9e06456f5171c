"""Finds memory faults: bounds, alignment, capacity, barriers and register pressure."""
