"""Makes a .deb and a tarball from a finished build, and prints their paths. It needs no root."""

import argparse
import gzip
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from string import Template

DEBIAN = Path(__file__).resolve().parent / "debian"
_LIBRARY_NAME = re.compile(rb"(lib[\w.+-]+\.so\.\d+)\0")


def run(*command: str | Path, folder: Path | None = None) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout.strip()


def install(build: Path, root: Path, prefix: str) -> None:
    # Naming the one component spares install_manifest.txt, which lists the files of a real install.
    options = ["--prefix", prefix, "--strip", "--component", "Unspecified"]
    run("env", f"DESTDIR={root}", "cmake", "--install", build, *options)


def library_dependencies(programs: list[Path], scratch: Path) -> str:
    """Returns the packages of the libraries that the programs link, or load as they run.

    dpkg-shlibdeps sees only the first kind. So it also gets an empty library that is linked to
    each one that a program's text names.
    """
    names = {name for each in programs for name in _LIBRARY_NAME.findall(each.read_bytes())}
    loader = scratch / "loader.so"
    links = [f"-l:{name.decode()}" for name in sorted(names)]
    run("cc", "-shared", "-o", loader, "-x", "c", os.devnull, "-Wl,--no-as-needed", *links)
    (scratch / "debian").mkdir()
    (scratch / "debian/control").touch()  # It refuses to run without one.
    return run("dpkg-shlibdeps", "-O", loader, *programs, folder=scratch).partition("=")[2]


def follow_debian_layout(root: Path) -> None:
    share = root / "usr/share"
    (share / "zsh/site-functions").rename(share / "zsh/vendor-completions")
    shutil.copy(share / "doc/varve/LICENSE", share / "doc/varve/copyright")
    for page in list(share.glob("man/*/*")):
        Path(f"{page}.gz").write_bytes(gzip.compress(page.read_bytes(), mtime=0))
        page.unlink()
    config = root / "etc/varve/varved.conf"
    config.parent.mkdir(parents=True)
    shutil.copy(share / "varve/varved.conf", config)
    config.chmod(0o640)


def make_deb(build: Path, version: str, scratch: Path, output: Path) -> Path:
    root = scratch / "deb"
    install(build, root, "/usr")
    follow_debian_layout(root)
    files = sorted(each.relative_to(root) for each in root.rglob("*") if each.is_file())
    architecture = run("dpkg", "--print-architecture")
    control = Template((DEBIAN / "control.in").read_text()).substitute(
        version=version,
        architecture=architecture,
        installed_kib=sum((root / each).stat().st_size // 1024 + 1 for each in files),
        libraries=library_dependencies(sorted(root.glob("usr/bin/*")), scratch),
    )
    metadata = root / "DEBIAN"
    metadata.mkdir()
    (metadata / "control").write_text(control)
    (metadata / "md5sums").write_text(run("md5sum", *files, folder=root) + "\n")
    shutil.copyfile(DEBIAN / "conffiles", metadata / "conffiles")
    for script in ("postinst", "prerm", "postrm"):
        shutil.copyfile(DEBIAN / script, metadata / script)
        (metadata / script).chmod(0o755)
    deb = output / f"varve_{version}_{architecture}.deb"
    run("dpkg-deb", "--root-owner-group", "--build", root, deb)
    return deb


def make_tarball(build: Path, version: str, scratch: Path, output: Path) -> Path:
    """Its programs run from anywhere. Its unit expects them in /usr/local."""
    name = f"varve-{version}-linux-{platform.machine()}"
    install(build, scratch / "tar", "/usr/local")
    (scratch / "tar/usr/local").rename(scratch / name)
    # With no entries for folders, unpacking leaves those of /usr/local as they are.
    files = [each.relative_to(scratch) for each in (scratch / name).rglob("*") if each.is_file()]
    tarball = output / f"{name}.tar.gz"
    run("tar", "--owner=root:0", "--group=root:0", "-czf", tarball, *sorted(files), folder=scratch)
    return tarball


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="CMake's build folder")
    parser.add_argument("output", type=Path, help="where to put the packages")
    arguments = parser.parse_args()
    build, output = arguments.build.resolve(), arguments.output.resolve()
    output.mkdir(parents=True, exist_ok=True)
    os.umask(0o022)  # The packages' modes must not depend on who builds them.
    version = run(build / "varved", "--version").split()[-1]
    with tempfile.TemporaryDirectory() as scratch:
        for make in (make_deb, make_tarball):
            print(make(build, version, Path(scratch), output))


if __name__ == "__main__":
    main()
