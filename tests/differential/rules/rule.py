"""A rule says exactly which two answers it accepts, and to which requests."""

from collections.abc import Callable
from typing import NamedTuple

SERVER_ERROR = -1


class Rule(NamedTuple):
    name: str
    places: tuple[str, ...]
    accepts: Callable
    parts_states: bool  # The brokers now hold different things, so the sequence must end.


RULES = []


def rule(name, *places, parts_states=False):
    """Marks a function that is given each Difference at one of `places`."""

    def add(accepts):
        RULES.append(Rule(name, places, accepts, parts_states))
        return accepts

    return add
