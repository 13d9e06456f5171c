"""Temporary names for the compiled entries, until their readers use the models' own."""

from typing import Any

AccessEntry = Any
BehaviourEntry = Any
Guarded = Any
