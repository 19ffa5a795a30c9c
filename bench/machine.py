"""Describes the machine, reads its counters, and puts it in the same state before each run."""

import mmap
import os
import platform
import resource
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from tools import toolbox
from tools.brokers import Broker


def file_system(folder: Path) -> str:
    """Returns the type of the file system that holds a folder."""
    return _output("findmnt", "--noheadings", "--output=FSTYPE", f"--target={folder}").split()[-1]


def describe(folder: Path) -> str:
    processor = _proc_field("cpuinfo", "model name") or platform.machine()
    return (
        f"{len(os.sched_getaffinity(0))} cores of {processor}, "
        f"{_memory_bytes('MemTotal') / 2**30:.1f} GiB of memory, Linux {platform.release()}, "
        f"data on {file_system(folder)}, load average {os.getloadavg()[0]:.1f} at the start"
    )


def describe_client() -> str:
    return f"librdkafka {_output('pkg-config', '--modversion', 'rdkafka')}"


def describe_kafka() -> str:
    return f"Apache Kafka {toolbox.KAFKA_VERSION} on {_output('java', '--version').splitlines()[0]}"


def touch_memory(size_bytes: int) -> None:
    """Touches and frees memory: in a virtual machine a page's first use can cost a great deal."""
    size_bytes = min(size_bytes, _memory_bytes("MemAvailable") // 2)
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE
    mmap.mmap(-1, size_bytes, flags=flags).close()


def drop_from_page_cache(folder: Path) -> None:
    """Drops the clean pages of the files below a folder, and no others."""
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError), path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def raise_open_file_limit() -> None:
    """Children inherit it. A thousand clients need eight descriptors each."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))


def cpu_seconds(pid: int) -> float:
    """Reads a process's CPU clock. /proc counts in ticks, too coarse for an idle broker."""
    return time.clock_gettime(~pid << 3 | 2)  # The number that clock_getcpuclockid(3) gives.


def read_bytes(pid: int) -> int:
    return int(_proc_field(f"{pid}/io", "read_bytes"))


def log_bytes(broker: Broker) -> int:
    """Returns the disk space of a broker's files, without Varve's journal, which is reused."""
    total_bytes = 0
    for path in broker.data_dir.rglob("*"):
        with suppress(FileNotFoundError):
            total_bytes += 0 if path.parent.name == "journal" else path.stat().st_blocks * 512
    return total_bytes


def _memory_bytes(field: str) -> int:
    return int(_proc_field("meminfo", field).split()[0]) * 1024


def _proc_field(file: str, field: str) -> str:
    pairs = (line.partition(":") for line in Path("/proc", file).read_text().splitlines())
    return next((value.strip() for name, _, value in pairs if name.strip() == field), "")


def _output(program: str, *arguments: str) -> str:
    command = [toolbox.require_program(program), *arguments]
    return subprocess.check_output(command, text=True).strip()
