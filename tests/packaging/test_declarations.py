import ast
import sys
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from harness.processes import CHECKOUT
from tests.packaging.environments import PROJECT

PACKAGES = {"dist_rte", "partitioning"}
EXTRAS = PROJECT["optional-dependencies"]


def names_of(requirements):
    return {canonicalize_name(Requirement(text).name) for text in requirements}


def nodes_at_run_time(node):
    yield node
    if not (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)):
        for child in ast.iter_child_nodes(node):
            yield from nodes_at_run_time(child)


def source_nodes():
    for file in (file for package in PACKAGES for file in (CHECKOUT / package).rglob("*.py")):
        yield from nodes_at_run_time(ast.parse(file.read_bytes()))


def test_the_dependencies_are_the_libraries_that_the_code_imports():
    modules = set()
    for node in source_nodes():
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            modules.add(node.module)
    libraries = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - PACKAGES
    owners = metadata.packages_distributions()
    assert names_of(owners[library][0] for library in libraries) == names_of(PROJECT["dependencies"])


def test_the_advice_for_a_missing_extra_names_what_the_extra_installs():
    calls = [
        [argument.value for argument in node.args[:2]]
        for node in source_nodes()
        if isinstance(node, ast.Call)
        and ast.unparse(node.func) == "import_extra"
        and isinstance(node.args[0], ast.Constant)
    ]
    assert calls
    assert all(module.partition(".")[0] in names_of(EXTRAS[extra]) for module, extra in calls)


def test_the_constraints_pin_what_the_tests_install_within_its_declared_range():
    lines = (CHECKOUT / "constraints.txt").read_text().splitlines()
    pins = {canonicalize_name(line.partition("==")[0]): line.partition("==")[2] for line in lines}
    needed = [Requirement(text) for text in PROJECT["dependencies"] + EXTRAS["dev"]]
    (itself,) = (each for each in needed if each.name == PROJECT["name"])
    needed += [Requirement(text) for extra in itself.extras for text in EXTRAS[extra]]
    needed.remove(itself)
    assert not [each for each in needed if pins[canonicalize_name(each.name)] not in each.specifier]
