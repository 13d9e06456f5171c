"""Finds accesses whose order a device would not keep."""

from __future__ import annotations

from ptoas_check.backend.interpreter.observer import Observer


class Races(Observer):
    pass
