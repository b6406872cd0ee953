"""This tree beside another checkout, such as a release. The two take turns, in fresh processes.

Edits, launches and transfers are on the GPU backend if there is a GPU. Collectives are only built,
which needs NVSHMEM and no GPU. The rest is on the CPU backend.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import nvshmem_lab as nl

SOURCE = """#include <nvshmem.h>
__global__ void k(int* out) {{
    nvshmem_int_p(out, {edit}, (nvshmem_my_pe() + 1) % nvshmem_n_pes());
    {then}
}}"""
COLLECTIVES = {
    "nvshmem_int_sum_reduce": "out, out, 1",
    "nvshmemx_int_broadcast_block": "out, out, 1, 0",
    "nvshmemx_float_sum_reduce_block": "(float*)out, (float*)out, 1",
}


def median_ms(action, repeats):
    samples = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        samples.append(1000 * (time.perf_counter() - start))
    return float(np.median(samples))


def edits_and_launches():
    with nl.Pool(4) as pool:
        x = pool.zeros(1, "int32")

        def compiled(then):
            return pool.compile(SOURCE.format(edit=time.time_ns() % 2**31, then=then))["k"]

        def transfer():
            large.set(data, pe=0)
            large.pe(0)

        kernel, data = compiled(""), np.ones(256 << 20, np.uint8)
        large = pool.empty(data.size, "uint8")
        return {
            "edit to result, ms": median_ms(
                lambda: compiled("nvshmem_barrier_all();")[1, 1](x), 21
            ),
            "launch to result, ms": median_ms(lambda: kernel[1, 1](x), 3001),
            "256 MiB to a PE and back, ms": median_ms(transfer, 3),
        }


def collectives():
    """The first build that calls each one, where the cache has what a plain cell left there."""

    def build_ms(statement):
        source = SOURCE.format(edit=0, then=statement)
        return median_ms(lambda: nl.compile(source, arch="sm_90").image, 1)

    with tempfile.TemporaryDirectory() as cache:
        os.environ["NVSHMEM_LAB_CACHE"] = cache
        build_ms("nvshmem_barrier_all();")
        return {
            f"{name}, ms": build_ms(f"{name}(NVSHMEM_TEAM_WORLD, {arguments});")
            for name, arguments in COLLECTIVES.items()
        }


def checks():
    from checker import check_costs

    return check_costs()


def first_cells():
    from first_cells import first_cell_costs

    return first_cell_costs()


PARTS = {
    "launches": edits_and_launches,
    "collectives": collectives,
    "checks": checks,
    "first-cells": first_cells,
}
# A figure of this tree, and another figure of the other tree that it is also set beside.
OTHER_PEERS = {"Jacobi, CPU seconds": "Jacobi unchecked, CPU seconds"}


def measured_in(tree, part):
    paths = os.pathsep.join(filter(None, [str(tree), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, __file__, str(tree), "--part", part, "--as-child"]
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": paths}))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the root of the other checkout")
    parser.add_argument("--part", choices=PARTS, default="launches")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--as-child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_child:
        assert Path(nl.__file__).is_relative_to(options.other), nl.__file__
        print(json.dumps(PARTS[options.part]()))
        return
    trees = Path(__file__).resolve().parents[1], options.other.resolve()
    rounds = [[measured_in(tree, options.part) for tree in trees] for _ in range(options.rounds)]
    names = list(rounds[0][0])
    others = [(name, OTHER_PEERS[name]) for name in names if name in OTHER_PEERS]
    for name, peer in [*zip(names, names, strict=True), *others]:
        here, there = np.array([[ours[name], theirs[peer]] for ours, theirs in rounds]).T
        ratios = here / there
        print(
            f"{name:<40}{np.median(here):>9.4g} here, {np.median(there):.4g} there"
            f"{'' if peer == name else f' ({peer})'}: "
            f"{np.median(ratios):.2f} times ({ratios.min():.2f} to {ratios.max():.2f})"
        )


if __name__ == "__main__":
    main()
