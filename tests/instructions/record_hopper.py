"""Records what test_hopper.py expects. It needs a GPU of compute capability 9.0."""

import numpy as np

import nvshmem_lab as nl
from tests.instructions import asynchronous, matrices


def record():
    with nl.Pool(1, "gpu", mps=False) as pool:
        probes = matrices.probes()
        module = matrices.compiled(pool, probes)
        products = {each.label: matrices.run(module, n, each) for n, each in enumerate(probes)}
        np.savez_compressed(matrices.RECORDING, **products)
        module = pool.compile(asynchronous.SOURCE)
        launches = asynchronous.LAUNCHES.items()
        results = {name: launch(pool, module, {"timeout": 10}) for name, launch in launches}
        np.savez_compressed(asynchronous.RECORDING, **results)


if __name__ == "__main__":
    record()
