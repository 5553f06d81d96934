"""pyproject.toml and the command reference agree with the code."""

import ast
import runpy
import shlex
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from superqode_opt.core.errors import InputError
from superqode_opt.core.plugins import require_extra
from tests.support.docs import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = {name: lines for name, lines in PROJECT["optional-dependencies"].items() if name != "dev"}
DECLARED = [Requirement(line) for lines in (PROJECT["dependencies"], *EXTRAS.values()) for line in lines]
PINNED_BY_ANOTHER = {"pydantic-core", "dask"}
"""pydantic and distributed each require one exact version."""
IMPORTED_BY_ANOTHER = {"boto3"}
"""Anthropic's client for Bedrock signs its requests with it."""


def imported_packages():
    for file in (ROOT / "superqode_opt").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_what_is_imported_is_declared_and_the_reverse():
    owners = packages_distributions()
    outside = set(imported_packages()) - sys.stdlib_module_names - {"superqode_opt"}
    imported = {canonicalize_name(owners.get(name, [name])[0]) for name in outside}
    assert (imported | IMPORTED_BY_ANOTHER) - PINNED_BY_ANOTHER == {canonicalize_name(each.name) for each in DECLARED}


def test_each_dependency_has_a_lower_bound():
    assert [each.name for each in DECLARED if ">=" not in {bound.operator for bound in each.specifier}] == []


@pytest.mark.parametrize("extra", EXTRAS)
def test_a_missing_extra_gives_the_command_that_installs_its_packages(extra, monkeypatch):
    for module in ("distributed", "torch", "mcp", "metaharness", "azure", "boto3", "google"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"^This needs the `{extra}` extra") as raised:
        require_extra(extra, "This")
    words = shlex.split(str(raised.value).splitlines()[-1])
    assert words[:4] == [sys.executable, "-m", "pip", "install"]
    assert set(map(Requirement, words[4:])) == set(map(Requirement, EXTRAS[extra]))


def test_the_command_reference_is_current():
    script = runpy.run_path(ROOT / "scripts/command_docs.py")
    assert script["PAGE"].read_text(encoding="utf-8") == script["render"](), "Run `make docs`."
