"""Makes well-formed requests of any API from the message tables, with some values extreme.

The other values make sense together, and follow the broker's replies, so that a client gets into
groups, transactions and fetch sessions before it misbehaves in them.
"""

import io
import struct

from tests.clients.support import batches
from tools import toolbox
from tools.wiregen.tables import read_tables

TABLES = read_tables(toolbox.ROOT / "src/wire/messages")
APIS = {api.key: api for api in TABLES.apis}
TOPICS = (b"first", b"second", b"third")
_FORMATS = {"bool": "?", "int8": "b", "int16": "h", "int32": "i", "int64": "q", "float64": "d"}
_ODD_TEXTS = (b"", b".", b"\0", b"\xff\xfe", b"%s%n\n", b"(a*)*b", b"x" * 249, b"x" * 250)
_ODD_TEXTS += (b"y" * 32767, b"__consumer_offsets", b"__transaction_state", b"first", b"g0", b"t0")
_CONFIGS = {
    b"cleanup.policy": (b"compact", b"delete", b"compact,delete", b""),
    b"compression.type": (b"producer", b"uncompressed", b"zstd", b"snappy"),
    b"message.timestamp.type": (b"CreateTime", b"LogAppendTime"),
    b"leader.replication.throttled.replicas": (b"*", b"0:1,1:1"),
    b"segment.bytes": (b"1048576", b"2147483647"),
    b"max.message.bytes": (b"100", b"2147483647"),
}
_CONFIGS |= dict.fromkeys(
    b"retention.ms retention.bytes segment.ms delete.retention.ms min.compaction.lag.ms "
    b"max.compaction.lag.ms message.timestamp.before.max.ms message.timestamp.after.max.ms".split(),
    (b"-1", b"0", b"1", b"9223372036854775807", b"9223372036854775806"),
)
# Fields that mean the same, under the name that a client remembers them by.
_SYNONYMS = {
    "epoch": "generation_id member_epoch generation_id_or_member_epoch",
    "group_id": "groups groups_names group_ids key coordinator_keys",
    "instance_id": "group_instance_id",
    "transactional_id": "transactional_ids",
    "topic": "topic_name topic_names subscribed_topic_names resource_name",
    "partition": "index partition_index partitions partition_indexes",
    "offset": "fetch_offset committed_offset",
}
_MEANINGS = {name: meaning for meaning, names in _SYNONYMS.items() for name in names.split()}
_SUBSCRIPTION = struct.pack(">hih5si", 0, 1, 5, b"first", -1)
_ASSIGNMENT = struct.pack(">hih5siii", 0, 1, 5, b"first", 1, 0, -1)
_USUAL = {
    "topic": TOPICS,
    "partition": (0, 0, 1),
    "offset": (0, 0, 1, 5),
    "acks": (-1, -1, 1),
    "timestamp": (-3, -2, -1, 0, 1 << 40),
    "isolation_level": (0, 1),
    "session_timeout_ms": (50, 2000),
    "rebalance_timeout_ms": (20,),
    "transaction_timeout_ms": (20, 5000),
    "max_wait_ms": (0, 10),
    "min_bytes": (0, 1),
    "max_bytes": (1 << 20,),
    "partition_max_bytes": (100, 1 << 20),
    "protocol_type": (b"consumer",),
    "protocol_name": (b"range",),
    "metadata": (_SUBSCRIPTION,),
    "assignment": (_ASSIGNMENT,),
    "server_assignor": (None, b"range", b"uniform"),
    "subscribed_topic_regex": (None, None, b".*d"),
    "rack_id": (None, b"rack"),
    "resource_type": (2, 2, 2, 4),
    "config_operation": (0, 0, 1, 2, 3),
    "num_partitions": (-1, 2),
    "replication_factor": (-1, 1),
    "count": (2, 3, 4),
    "broker_ids": (1,),
    "client_software_name": (b"a",),
    "client_software_version": (b"1",),
}


def _has(versions, version):
    return versions is not None and versions.first <= version <= versions.last


def _is_flexible(message, version):
    return message.first_flexible is not None and version >= message.first_flexible


def _uvarint(number):
    return batches.varint((number >> 1) ^ -(number & 1))


class Client:
    def __init__(self, random, topic_ids):
        """`topic_ids` is shared with other clients."""
        self.random, self.topic_ids = random, topic_ids
        self.odds = 0
        self.version, self.is_flexible, self.title = 0, False, ""
        self.config, self.sequences = b"segment.ms", {}
        self.known = {}
        self.forget()

    def forget(self):
        """Becomes another member and producer."""
        number = self.random.randrange(3)
        self.known = {"group_id": b"g%d" % number, "transactional_id": b"t%d" % number}
        self.known |= {"member_id": b"", "epoch": 0, "producer_id": -1, "producer_epoch": -1}
        self.known |= {"session_id": 0, "session_epoch": 0}
        self.known["instance_id"] = self.random.choice([None, None, b"i0", b"i1"])

    def request(self, api, version, correlation_id):
        """Returns a frame, with its size in front."""
        self.odds = self.random.choice([0, 0, 0.03, 0.1, 0.4])
        self.version, self.title = version, api.title
        self.is_flexible = _is_flexible(api.request, version)
        client_id = self.random.choice(_ODD_TEXTS) if self._is_odd() else b"extremes"
        frame = struct.pack(">hhih", api.key, version, correlation_id, len(client_id)) + client_id
        frame += b"\0" * self.is_flexible + self._struct(api.request.root)
        return struct.pack(">i", len(frame)) + frame

    def _is_odd(self):
        return self.random.random() < self.odds

    def _struct(self, kind):
        fields = [each for each in kind.fields if _has(each.versions, self.version)]
        plain = b"".join(self._field(kind, each) for each in fields if each.tag is None)
        if not self.is_flexible:
            return plain
        tagged = [(f.tag, self._field(kind, f)) for f in fields if f.tag is not None and self.odds]
        tags = b"".join(_uvarint(tag) + _uvarint(len(data)) + data for tag, data in tagged)
        return plain + _uvarint(len(tagged)) + tags

    def _length(self, length, classic_format):
        return _uvarint(length + 1) if self.is_flexible else struct.pack(classic_format, length)

    def _field(self, kind, field):
        may_be_null = _has(field.nullable, self.version)
        if not field.is_array:
            return self._item(kind, field, may_be_null)
        if may_be_null and self.random.random() < 0.2:
            return self._length(-1, ">i")
        is_usually_empty = field.name in ("topic_partitions", "forgotten_topics_data") or (
            field.name == "assignments" and self.title != "SyncGroup"
        )
        if self._is_odd():
            count, item = self.random.choice([0, 2, 3, 40]), self._item(kind, field, False)
            count = min(count, 2) if len(item) > 1000 else count
            return self._length(count, ">i") + item * count
        count = 0 if is_usually_empty else self.random.choice([1, 1, 2])
        items = (self._item(kind, field, False) for _ in range(count))
        return self._length(count, ">i") + b"".join(items)

    def _item(self, kind, field, may_be_null):
        if field.struct:
            if may_be_null and self.random.random() < 0.5:
                return b"\xff"
            return b"\1" * may_be_null + self._struct(field.struct)
        if field.type == "uuid":
            is_known = self.topic_ids and not self._is_odd() and self.random.random() < 0.9
            return self.random.choice(self.topic_ids[-4:]) if is_known else bytes(16)
        value = self._odd(field.type) if self._is_odd() else self._usual(kind, field)
        if field.type in _FORMATS:
            return struct.pack(">" + _FORMATS[field.type], value or 0)
        if value is None and may_be_null:
            return self._length(-1, ">h" if field.type == "string" else ">i")
        return self._length(len(value or b""), ">h" if field.type == "string" else ">i") + (
            value or b""
        )

    def _odd(self, kind):
        if kind == "records":
            return self._batch()
        if kind == "bytes":
            return self.random.choice([None, b"", b"\x7f\xff" * 9, _SUBSCRIPTION, _ASSIGNMENT])
        if not kind.startswith("int"):
            return self.random.choice([None, *_ODD_TEXTS]) if kind == "string" else 1
        limit = 1 << int(kind[3:]) - 1
        edges = [-limit, -limit + 1, -3, -2, -1, 0, 1, 2, limit - 2, limit - 1]
        return self.random.choice([*edges, self.random.randrange(-limit, limit)])

    def _usual(self, kind, field):
        name = field.name.removeprefix("v3_and_below_")
        name = _MEANINGS.get(name, name)
        if kind.name.endswith("config"):
            self.config = self.random.choice(list(_CONFIGS)) if name == "name" else self.config
            if name != "config_operation":
                return self.config if name == "name" else self.random.choice(_CONFIGS[self.config])
        if name == "name":
            return b"range" if kind.name.endswith("protocol") else self.random.choice(TOPICS)
        if name == "member_id" and self.title == "ConsumerGroupHeartbeat":
            return self.known[name] or b"m%d" % self.random.randrange(4)
        if field.type in ("records", "bool"):
            return self._batch() if field.type == "records" else self.random.random() < 0.5
        if name in self.known:
            return self.known[name]
        default = int(field.default) if field.default not in (None, "null") else None
        return self.random.choice(_USUAL.get(name, [default]))

    def _batch(self):
        def maybe(usual, kind):
            return self._odd(kind) if self._is_odd() else usual

        producer, attributes = (-1, -1, -1), 0
        if self.random.random() < 0.6:
            pair = (self.known["producer_id"], self.known["producer_epoch"])
            producer = (*pair, self.sequences.get(pair, 0) // 2)
            self.sequences[pair] = self.sequences.get(pair, 0) + 1
            attributes = self.random.choice([0, 0x10, 0x10])
        codec = self.random.choice(batches.CODECS)
        key, value = (maybe(b"%d" % self.random.randrange(9), "string") for _ in range(2))
        return batches.batch(
            [batches.Record(value, key)],
            codec=codec,
            timestamp=maybe(batches.now_ms(), "int64"),
            producer=tuple(map(maybe, producer, ("int64", "int16", "int32"))),
            attributes=maybe(attributes, "int16") & ~7 | batches.CODECS.index(codec),
        )

    def learn(self, api, version, frame):
        """Reads a reply's frame to its end, and returns its correlation id."""
        source, is_flexible = io.BytesIO(frame), _is_flexible(api.response, version)
        reader = _Reader(source, version, is_flexible)
        correlation_id = reader.number("i")
        if api.title != "ApiVersions":
            reader.skip_tags()
        reply = reader.struct(api.response.root)
        assert source.tell() == len(frame), f"{api.title} v{version} has bytes left over"
        self.topic_ids += [each for each in reader.ids if each not in self.topic_ids and any(each)]
        if reply.get("error_code") in (0, 79):  # MEMBER_ID_REQUIRED gives an id too.
            named = {_MEANINGS.get(name, name): value for name, value in reply.items()}
            if api.title == "Fetch":
                is_same = named.get("session_id") == self.known["session_id"] != 0
                named["session_epoch"] = self.known["session_epoch"] + 1 if is_same else 1
                named["session_epoch"] *= bool(named.get("session_id"))
            self.known |= {name: named[name] for name in self.known.keys() & named.keys()}
        elif reply.get("error_code") and self.random.random() < 0.05:
            self.forget()
        return correlation_id


class _Reader:
    def __init__(self, source, version, is_flexible):
        self.source, self.version, self.is_flexible = source, version, is_flexible
        self.ids = []

    def take(self, size):
        data = self.source.read(size)
        assert len(data) == size, "a reply ends early"
        return data

    def number(self, letter):
        return struct.unpack(">" + letter, self.take(struct.calcsize(letter)))[0]

    def uvarint(self):
        byte = self.number("B")
        return byte if byte < 0x80 else byte & 0x7F | self.uvarint() << 7

    def length(self, letter):
        return self.uvarint() - 1 if self.is_flexible else self.number(letter)

    def skip_tags(self):
        for _ in range(self.uvarint() if self.is_flexible else 0):
            self.uvarint()
            self.take(self.uvarint())

    def struct(self, kind):
        values = {}
        for field in kind.fields:
            if field.tag is not None or not _has(field.versions, self.version):
                continue
            if field.is_array:
                for _ in range(self.length("i")):
                    self.item(field)
            elif not (field.struct and _has(field.nullable, self.version)) or self.number("b") > 0:
                values[field.name] = self.item(field)
        self.skip_tags()
        return values

    def item(self, field):
        if field.struct:
            return self.struct(field.struct)
        if field.type == "uuid":
            self.ids.append(self.take(16))
            return self.ids[-1]
        if field.type in _FORMATS:
            return self.number(_FORMATS[field.type])
        size = self.length("h" if field.type == "string" else "i")
        return None if size < 0 else self.take(size)
