import subprocess
import sys
from contextlib import ExitStack
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from scripts.lib.demo import claim_port
from tests.support.waiting import free_port


def test_a_second_demo_gets_its_own_port_before_the_first_has_bound_it():
    usual = free_port()
    with ExitStack() as first, ExitStack() as second:
        assert claim_port(first, usual) == usual
        assert claim_port(second, usual) != usual


def installed_with(name, extra=""):
    requirements = map(Requirement, metadata.requires(name) or ())
    needed = (each for each in requirements if not each.marker or each.marker.evaluate({"extra": extra}))
    return {metadata.distribution(name).name}.union(*(installed_with(each.name) for each in needed))


def test_it_imports_only_what_its_own_set_up_installs():
    code = "import sys; before = set(sys.modules); import scripts.lib.demo; print(*sys.modules.keys() - before)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2], text=True).split()
    providers = metadata.packages_distributions()
    imported = {name for module in modules for name in providers.get(module, ())}
    assert {"minio"} <= imported <= installed_with("stand-uploader", "demo")
