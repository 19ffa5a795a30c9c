"""What the machine can do with no broker in the way, measured in turn with Varve's nearest load."""

import mmap
import os
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from bench import workloads
from bench.compaction import Samples
from bench.driver import BenchError, Usage, run_load, usage_when_quiet
from bench.report import BARE, VARVE
from bench.workloads import BULK, MIB, SINGLE, Method
from tools.brokers import LOOPBACK, Broker

NAME = "limits"

_PAGE_BYTES = 4096
_CHUNK_BYTES = 4 * MIB
_WRITER_COUNT = 4  # Keeps the disk's queue from running empty.
_APPEND_FILE_BYTES = 64 * MIB
_PATIENCE_S = 120


def _random_block(size_bytes: int) -> mmap.mmap:
    """A mapping is aligned, as direct I/O needs."""
    block = mmap.mmap(-1, size_bytes)
    block.write(os.urandom(size_bytes))
    return block


@contextmanager
def _direct_file(path: Path) -> Iterator[int]:
    """Yields a descriptor that bypasses the page cache, if the file system allows that."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
    except OSError:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _write_whole(descriptor: int, block: mmap.mmap, pos: int) -> None:
    if os.pwrite(descriptor, block, pos) != len(block):
        raise BenchError("a bare write was cut short; the disk may be full")


def disk_s_per_gb(path: Path, size_bytes: int) -> float:
    """Writes a new file in large blocks, and syncs it once."""
    block, places = _random_block(_CHUNK_BYTES), range(0, size_bytes, _CHUNK_BYTES)
    with _direct_file(path) as descriptor, ThreadPoolExecutor(_WRITER_COUNT) as pool:
        began = time.monotonic()
        os.posix_fallocate(descriptor, 0, places[-1] + _CHUNK_BYTES)
        list(pool.map(lambda pos: _write_whole(descriptor, block, pos), places))
        os.fdatasync(descriptor)
        return (time.monotonic() - began) / (len(places) * _CHUNK_BYTES / 1e9)


def synced_append_us(path: Path, duration_s: float) -> float:
    """Writes a page and syncs it, over and over, into blocks that need no new metadata."""
    page, count = _random_block(_PAGE_BYTES), 0
    with _direct_file(path) as descriptor:
        _write_whole(descriptor, mmap.mmap(-1, _APPEND_FILE_BYTES), 0)
        os.fsync(descriptor)
        began = time.monotonic()
        while (seconds := time.monotonic() - began) < duration_s:
            _write_whole(descriptor, page, count * _PAGE_BYTES % _APPEND_FILE_BYTES)
            os.fdatasync(descriptor)
            count += 1
    return seconds * 1e6 / count


def _drain(connection: socket.socket) -> int:
    total_bytes, buffer = 0, bytearray(MIB)
    with connection:
        while size := connection.recv_into(buffer):
            total_bytes += size
    return total_bytes


def loopback_s_per_gb(size_bytes: int) -> tuple[float, float]:
    """Copies from memory through one TCP connection. Returns the time, and the sender's CPU."""
    block, count = _random_block(MIB), -(-size_bytes // MIB)
    with (
        socket.create_server((LOOPBACK, 0)) as listener,
        ThreadPoolExecutor(1) as pool,
        socket.create_connection(listener.getsockname(), _PATIENCE_S) as sender,
    ):
        receiving = pool.submit(_drain, listener.accept()[0])
        sender.settimeout(None)  # A timeout would cost a poll for each send.
        began, cpu_before_s = time.monotonic(), time.thread_time()
        for _ in range(count):
            sender.sendall(block)
        sender.shutdown(socket.SHUT_WR)
        cpu_s = time.thread_time() - cpu_before_s
        if receiving.result() != count * MIB:
            raise BenchError("the bare copy did not deliver every byte")
        gigabytes = count * MIB / 1e9
        return (time.monotonic() - began) / gigabytes, cpu_s / gigabytes


def _appends(broker: Broker, method: Method) -> Samples:
    with run_load(broker, "single", SINGLE) as load:
        load.step("run", method.warm_up_ms(broker))
        for _ in range(method.run_count):
            bare_us = synced_append_us(broker.folder / "bare-appends", method.run_ms / 2000)
            yield BARE, "limit_append_us", bare_us
            answer = load.step("run", method.run_ms // 2)
            yield VARVE, "limit_append_us", answer["seconds"] * 1e6 / answer["writes"]


def _transfers(broker: Broker, method: Method) -> Samples:
    size_bytes = method.bulk_records * BULK.record_bytes
    gigabytes = size_bytes / 1e9
    with run_load(broker, "bulk", BULK) as load:
        load.step("produce", method.bulk_records // 4)
        load.step("fetch")
        for run in range(method.run_count):
            # The files stay until the end, since to free their blocks can stall the disk.
            yield BARE, "limit_disk_s", disk_s_per_gb(broker.folder / f"bare-{run}", size_bytes)
            workloads.prepare_bulk_run(broker, method)
            answer = load.step("produce", method.bulk_records)
            yield VARVE, "limit_disk_s", answer["seconds"] / gigabytes
            usage_when_quiet(broker)
            seconds, cpu_s = loopback_s_per_gb(size_bytes)
            yield BARE, "limit_loopback_s", seconds
            yield BARE, "limit_loopback_cpu_s", cpu_s
            before = Usage.of(broker)
            yield VARVE, "limit_loopback_s", load.step("fetch")["seconds"] / gigabytes
            yield VARVE, "limit_loopback_cpu_s", Usage.of(broker).since(before).cpu_s / gigabytes


def measure(broker: Broker, method: Method) -> Samples:
    """Starts a Varve that is not yet started."""
    broker.start()
    yield from _appends(broker, method)  # First, as a disk is slow for a while after bulk.
    yield from _transfers(broker, method)
    broker.kill()  # This fails if it has crashed meanwhile.
