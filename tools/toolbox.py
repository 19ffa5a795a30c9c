"""Fetches and builds the third-party parts that tests and benchmarks need.

Each part lives in its own folder of the cache, named by a digest of its inputs, so checkouts share
the work and a changed input gives a new folder. Any number of processes may ask for a part at
once. The cache can be deleted whenever nothing is running.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

KAFKA_VERSION = "4.4.0"
_LOG4J = "org.apache.logging.log4j:log4j-slf4j-impl:2.25.3"
_LOG4J_CORE = "org.apache.logging.log4j:log4j-core:2.25.3"
KAFKA_BROKER = (
    f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}",
    f"org.apache.kafka:kafka-tools:{KAFKA_VERSION}",
    _LOG4J,
    _LOG4J_CORE,
)
KAFKA_CLIENTS = (f"org.apache.kafka:kafka-clients:{KAFKA_VERSION}", "org.slf4j:slf4j-simple:1.7.36")

_MINIO = "minio-server"
_COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"


class ToolboxError(Exception):
    """A part could not be fetched or built."""


class MissingProgramError(ToolboxError):
    """A program that the part needs is not installed."""


def cache_dir() -> Path:
    """Returns the folder that holds every part. `./dev` keeps its Python environment there too."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "varve"


def require_program(name: str) -> str:
    """Returns the path of a program on PATH, or raises MissingProgramError."""
    path = shutil.which(name)
    if path is None:
        raise MissingProgramError(f"`{name}` is not installed")
    return path


def java_class_path(coordinates: Sequence[str]) -> str:
    """Returns a class path with the given `group:artifact:version` jars and all that they need."""

    def fetch(folder: Path) -> None:
        (folder / "pom.xml").write_text(_pom(coordinates))
        options = ["--batch-mode", "--quiet", "-DincludeScope=runtime", "-DoutputDirectory=jars"]
        _run(["mvn", *options, _COPY_DEPENDENCIES], folder)

    name = coordinates[0].split(":")[1]
    folder = _cached(name, (each.encode() for each in coordinates), fetch)
    return str(folder / "jars" / "*")


def java_program(sources: Path, coordinates: Sequence[str] = KAFKA_CLIENTS) -> str:
    """Compiles one .java file, or all below a folder. Returns the class path to run them with."""
    libraries = java_class_path(coordinates)
    files = [sources.resolve()] if sources.is_file() else sorted(sources.resolve().rglob("*.java"))

    def compile_all(folder: Path) -> None:
        _run(["javac", "-encoding", "UTF-8", "-cp", libraries, "-d", ".", *map(str, files)], folder)

    inputs = [libraries.encode(), *_contents(files)]
    return f"{_cached(f'java-{sources.stem}', inputs, compile_all)}{os.pathsep}{libraries}"


def go_program(module: Path) -> Path:
    """Builds the main package at the top of a Go module. Returns the binary."""
    files = sorted([*module.rglob("*.go"), module / "go.mod", module / "go.sum"])

    def build(folder: Path) -> None:
        _run(["go", "build", "-buildvcs=false", "-o", str(folder / "program"), "."], module)

    return _cached(f"go-{module.name}", _contents(files), build) / "program"


def node_modules(package: Path) -> Path:
    """Installs what a folder's package-lock.json lists. Returns the folder to put in NODE_PATH."""
    require_program("node")
    files = [package / "package.json", package / "package-lock.json"]

    def install(folder: Path) -> None:
        for file in files:
            shutil.copy(file, folder)
        _run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], folder)

    return _cached(f"node-{package.name}", _contents(files), install) / "node_modules"


def minio_program() -> Path:
    """Returns MinIO's server: the one on PATH, or else conda-forge's, through micromamba."""
    if installed := shutil.which("minio"):
        return Path(installed)

    def install(folder: Path) -> None:
        if shutil.which("micromamba") is None:
            raise MissingProgramError("neither `minio` nor `micromamba` is installed")
        options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        _run(["micromamba", "create", *options, "--prefix", f"{folder}/env", _MINIO], folder)

    return _cached("minio", [_MINIO.encode()], install) / "env/bin/minio"


def promtool_program() -> Path:
    """Returns Prometheus's checker: the one on PATH, or else that of Debian's or Ubuntu's package.

    The package is only unpacked, since installing it would start a server.
    """
    if installed := shutil.which("promtool"):
        return Path(installed)

    def unpack(folder: Path) -> None:
        require_program("apt-get")
        # Older releases have it in the server's package.
        has_own = subprocess.run(
            ["apt-cache", "show", "promtool"], capture_output=True, check=False
        )
        _run(["apt-get", "download", "promtool" if has_own.stdout else "prometheus"], folder)
        _run(["dpkg-deb", "--extract", *map(str, folder.glob("*.deb")), "package"], folder)

    return _cached("promtool", [], unpack) / "package/usr/bin/promtool"


def _cached(name: str, inputs: Iterable[bytes], make: Callable[[Path], None]) -> Path:
    digest = hashlib.sha256()
    for each in inputs:
        digest.update(hashlib.sha256(each).digest())
    folder = cache_dir() / f"{name}-{digest.hexdigest()[:12]}"
    complete = folder / ".complete"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with Path(f"{folder}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            print(f"Preparing {name} in {folder}", file=sys.stderr, flush=True)
            shutil.rmtree(folder, ignore_errors=True)  # An interrupted run may have left some.
            folder.mkdir()
            make(folder)
            complete.touch()
    return folder


def _contents(files: Iterable[Path]) -> list[bytes]:
    return [file.name.encode() + b"\0" + file.read_bytes() for file in files]


def _run(command: Sequence[str], folder: Path) -> None:
    require_program(command[0])
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        output = result.stdout + result.stderr
        raise ToolboxError(f"`{' '.join(command)}` failed in {folder}:\n{output}")


def _pom(coordinates: Sequence[str]) -> str:
    def naming(coordinate: str) -> str:
        group, artifact, version = coordinate.split(":")
        return (
            f"<groupId>{group}</groupId><artifactId>{artifact}</artifactId>"
            f"<version>{version}</version>"
        )

    dependencies = "".join(f"<dependency>{naming(each)}</dependency>\n" for each in coordinates)
    return (
        f"<project><modelVersion>4.0.0</modelVersion>{naming('varve:toolbox:1')}\n"
        f"<dependencies>\n{dependencies}</dependencies></project>\n"
    )
