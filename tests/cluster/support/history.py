"""What clients did and saw, and a checker of that against the log as it ends."""

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass, field

STALL_S = 90  # Far above any fault of the tests, also on a loaded machine.


@dataclass(frozen=True)
class Write:
    writer: str
    number: int  # Rises with each write of its writer.
    partition: int
    offset: int

    @property
    def value(self):
        return value_of(self.writer, self.number)


@dataclass
class Transaction:
    writes: list[Write]  # Those that were acknowledged.
    values: list[bytes]  # All that were sent.
    is_committed: bool


@dataclass
class History:
    """Each list has one thread that appends to it, or needs no order."""

    writes: list[Write] = field(default_factory=list)  # Acknowledged, outside transactions.
    transactions: list[Transaction] = field(default_factory=list)
    # The group offset that a writer's last commit stored, and what it then read back.
    group_offsets: list[tuple[int, int]] = field(default_factory=list)
    # The (offset, value) pairs that each (reader, partition) got.
    reads: dict = field(default_factory=lambda: defaultdict(list))
    # When each client, or each client on one partition, got something done.
    progress: dict = field(default_factory=lambda: defaultdict(list))
    errors: list[str] = field(default_factory=list)  # Those that a client cannot get over.


def value_of(writer, number):
    return f"{writer} {number}".encode()


def check(history, log):
    """`log` has the committed (offset, value) pairs of each partition. Returns examples by kind."""
    found = defaultdict(list)
    for each in (_writes, _offsets, _transactions, _order, _reads, _stalls):
        for kind, example in each(history, log):
            found[kind].append(example)
    if history.errors:
        found["client error"] = history.errors
    return {kind: examples[:5] for kind, examples in found.items()}


def durable_writes(history):
    committed = (each.writes for each in history.transactions if each.is_committed)
    return itertools.chain(history.writes, *committed)


def _writes(history, log):
    counts = Counter(value for records in log.values() for _, value in records)
    yield from (("doubled write", value) for value, count in counts.items() if count > 1)
    places = {(partition, *record) for partition, records in log.items() for record in records}
    # If a batch gets an error and the next is accepted, librdkafka takes the first as stored, and
    # acknowledges it without an offset. Any in its partition will then do.
    places |= {(partition, None, value) for partition, _, value in places}
    for each in durable_writes(history):
        if (each.partition, each.offset, each.value) not in places:
            yield "lost write", each
    sent = {each.value for each in history.writes}
    sent.update(value for each in history.transactions for value in each.values)
    yield from (("write from nowhere", value) for value in counts.keys() - sent)


def _offsets(history, log):
    values = defaultdict(set)
    for each in itertools.chain(history.writes, *(each.writes for each in history.transactions)):
        if each.offset is not None:
            values[each.partition, each.offset].add(each.value)
    reads = ((partition, records) for (_, partition), records in history.reads.items())
    for partition, records in itertools.chain(log.items(), reads):
        for offset, value in records:
            values[partition, offset].add(value)
    yield from (("two values", each) for each in values.items() if len(each[1]) > 1)


def _transactions(history, log):
    kept = {value for records in log.values() for _, value in records}
    seen = kept | {value for records in history.reads.values() for _, value in records}
    for each in history.transactions:
        if not each.is_committed and not seen.isdisjoint(each.values):
            yield "aborted read", each
        if not kept.isdisjoint(each.values) and not kept.issuperset(each.values):
            yield "torn transaction", each
    for stored, read in history.group_offsets:
        if stored != read:
            yield "torn transaction", f"group offset {read} for {stored}"


def _order(_, log):
    for records in log.values():
        latest = {}
        for _, value in records:
            writer, number = value.split()
            if int(number) < latest.get(writer, 0):
                yield "reversal", value
            latest[writer] = int(number)


def _reads(history, log):
    for (reader, partition), records in history.reads.items():
        offsets = [offset for offset, _ in records]
        for before, after in itertools.pairwise(offsets):
            if after <= before:
                yield "reversal", (reader, partition, before, after)
        for offset in sorted({offset for offset, _ in log[partition]}.difference(offsets)):
            yield "skip", (reader, partition, offset)


def _stalls(history, _):
    for client, times in history.progress.items():
        for before, after in itertools.pairwise(times):
            if after - before > STALL_S:
                yield "stall", (client, after - before)
