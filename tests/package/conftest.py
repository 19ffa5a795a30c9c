"""The release build, packaged and installed into temporary folders. Nothing is system-wide."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from tools.brokers import varved_path
from tools.toolbox import ROOT

pytest.register_assert_rewrite("tests.package.service")

from tests.package.service import Service, run  # noqa: E402


@dataclass
class Installed:
    prefix: Path
    config: Path

    @property
    def unit(self):
        return self.prefix / "lib/systemd/system/varve.service"


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    # The modes in the packages must not follow this.
    run("python3", ROOT / "packaging/make_packages.py", varved_path().parent, folder, umask=0o077)
    return folder


@pytest.fixture(scope="session")
def deb_file(packages):
    (file,) = packages.glob("*.deb")
    return file


@pytest.fixture(scope="session")
def deb(deb_file, tmp_path_factory):
    root = tmp_path_factory.mktemp("deb")
    run("dpkg-deb", "--extract", deb_file, root)
    return Installed(root / "usr", root / "etc/varve/varved.conf")


@pytest.fixture(scope="session")
def tarball(packages, tmp_path_factory):
    (file,) = packages.glob("*.tar.gz")
    prefix = tmp_path_factory.mktemp("tarball")
    run("tar", "-xf", file, "-C", prefix, "--strip-components=1")
    return Installed(prefix, prefix / "share/varve/varved.conf")


@pytest.fixture(scope="session")
def cmake(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("cmake") / "with a space"
    # With the component named, the manifest of a real install from this build is left alone.
    run("cmake", "--install", varved_path().parent, "--prefix", prefix, "--component=Unspecified")
    return Installed(prefix, prefix / "share/varve/varved.conf")


@pytest.fixture(params=["deb", "tarball", "cmake"])
def installed(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def service(tmp_path):
    with Service(tmp_path) as made:
        yield made
