"""The checker of histories finds each kind of fault that it is meant to."""

import pytest

from tests.cluster.support.history import STALL_S, History, Transaction, Write, check


def sound():
    history = History()
    history.writes = [Write("p", 1, 0, 0), Write("p", 2, 0, 1)]
    history.transactions = [
        Transaction([Write("t", 1, 0, 2), Write("t", 2, 1, 0)], [b"t 1", b"t 2"], True),
        Transaction([Write("t", 3, 1, 2)], [b"t 3"], False),
    ]
    history.group_offsets = [(2, 2)]
    log = {0: [(0, b"p 1"), (1, b"p 2"), (2, b"t 1")], 1: [(0, b"t 2")]}
    history.reads.update({("r", partition): list(records) for partition, records in log.items()})
    history.progress["p"] = [0, 1]
    return history, log


FAULTS = [
    ("lost write", lambda _, log: log[0].pop(1)),
    ("lost write", lambda history, _: history.writes.append(Write("p", 3, 0, None))),
    ("lost write", lambda history, _: history.writes.append(Write("p", 2, 1, None))),
    ("doubled write", lambda _, log: log[0].append((9, b"p 2"))),
    ("write from nowhere", lambda _, log: log[0].append((9, b"q 1"))),
    ("two values", lambda history, _: history.writes.append(Write("p", 3, 0, 1))),
    ("aborted read", lambda history, _: history.reads["r", 1].append((2, b"t 3"))),
    ("torn transaction", lambda _, log: log[1].clear()),
    ("torn transaction", lambda history, _: history.group_offsets.append((2, 3))),
    ("skip", lambda history, _: history.reads["r", 0].pop(1)),
    ("reversal", lambda history, _: history.reads["r", 0].reverse()),
    ("reversal", lambda _, log: log[0].reverse()),
    ("stall", lambda history, _: history.progress["p"].append(2 + STALL_S)),
]


def test_a_sound_history_passes():
    assert check(*sound()) == {}


def test_a_write_without_an_offset_is_found_by_its_value():
    history, log = sound()
    history.writes = [Write("p", 1, 0, None), Write("p", 2, 0, None)]
    assert check(history, log) == {}


@pytest.mark.parametrize(("kind", "spoil"), FAULTS, ids=[kind for kind, _ in FAULTS])
def test_a_fault_is_found(kind, spoil):
    history, log = sound()
    spoil(history, log)
    assert kind in check(history, log)
