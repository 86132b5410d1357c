"""The images' pins agree with pyproject.toml. docker/check.sh lints and replays the rest."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
EXTRAS = PYPROJECT["project"]["optional-dependencies"]
CPU = PYPROJECT["project"]["dependencies"] + EXTRAS["plot"] + EXTRAS["parquet"]


def pins(name):
    text = (ROOT / "docker" / "requirements" / f"{name}.txt").read_text()
    versions = {}
    for line in text.replace("\\\n", "").splitlines():
        pin, *hashes = line.split()
        assert hashes, f"{pin} has no hash"
        assert all(word.startswith("--hash=sha256:") for word in hashes), line
        package, version = pin.split("==")
        versions[package] = version
    return versions


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("cpu", CPU),
        ("cuda", CPU + EXTRAS["cuda13"]),
        ("build", PYPROJECT["build-system"]["requires"]),
    ],
)
def test_every_requirement_is_pinned(name, wanted):
    versions = pins(name)
    for requirement in map(Requirement, wanted):
        version = versions.get(canonicalize_name(requirement.name))
        assert version, f"{requirement} has no pin: run docker/lock.sh"
        assert version in requirement.specifier, f"{requirement} is {version}: run docker/lock.sh"


def test_both_images_share_their_versions():
    assert pins("cpu").items() < pins("cuda").items()
