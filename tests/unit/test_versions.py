"""The tests run on the versions that users get."""

import re
import sys
import tomllib
from importlib.metadata import distributions

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tests.support.paths import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PINS = dict(re.findall(r"^([\w-]+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE))


def test_python_is_one_version_everywhere():
    version = (ROOT / ".python-version").read_text().strip()
    assert version == "{}.{}".format(*sys.version_info)
    assert version in SpecifierSet(PROJECT["requires-python"])
    assert (ROOT / "Dockerfile").read_text().startswith(f"FROM python:{version}-")


def test_every_requirement_is_pinned_within_its_range():
    extras = (line for lines in PROJECT["optional-dependencies"].values() for line in lines)
    for requirement in map(Requirement, [*PROJECT["dependencies"], *extras]):
        if requirement.name != PROJECT["name"]:
            assert PINS[canonicalize_name(requirement.name)] in requirement.specifier


def test_the_installed_versions_are_the_pinned_ones():
    installed = {canonicalize_name(each.name): each.version.partition("+")[0] for each in distributions()}
    assert {name: PINS.get(name, version) for name, version in installed.items()} == installed
