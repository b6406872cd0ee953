"""A public class lists what the manual describes, and still answers to its released names."""

import re
from pathlib import Path

import pytest

import nvshmem_lab as nl
from nvshmem_lab.support.compatibility import RELEASED
from tests.helpers import WHO_AM_I

MANUAL = "\n".join(page.read_text() for page in (Path(__file__).parents[2] / "docs").glob("*.md"))
CODE_WORDS = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", MANUAL, re.DOTALL))))
CLASSES = [
    *("Program", "Pool", "Module", "Kernel", "Launcher", "SymmetricArray"),
    *("Team", "Result", "Timing", "Trace", "Sequence"),
]


@pytest.fixture(scope="module")
def objects():
    with nl.Pool(1, "cpu") as pool:
        module, x = pool.compile(WHO_AM_I), pool.zeros(1, "int32")
        launcher = module["who_am_i"][1, 1]
        result = launcher.options(trace=True)(x, pool.zeros(1, "int32"))
        timing = launcher.options(repeats=1, inline=False).time(x, x)
        made = [module.program, pool, module, module["who_am_i"], launcher, x, pool.team()]
        yield {
            type(each).__name__: each
            for each in [*made, result, timing, result.trace, pool.sequence()]
        }


def listed(value):
    return {name for name in dir(value) if not name.startswith("_")}


@pytest.mark.parametrize("name", CLASSES)
def test_the_manual_names_all_that_a_class_lists(objects, name):
    assert listed(objects[name]) - CODE_WORDS == set()


@pytest.mark.parametrize("name", sorted(RELEASED.keys() & CLASSES))
def test_released_names_are_reachable_and_not_listed(objects, name):
    released = {entry.rpartition(".")[2] for entry in RELEASED[name].split()}
    assert {each for each in released if not hasattr(objects[name], each)} == set()
    assert not released & listed(objects[name])
