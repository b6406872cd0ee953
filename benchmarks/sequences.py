"""Many steps as one sequence, beside as many launches. On the GPU backend if there is a GPU."""

from harness import describe_machine, report, side_by_side

import nvshmem_lab as nl

SOURCE = """#include <nvshmem.h>
__global__ void step(int* x, int n) {
    nvshmem_int_p(x + threadIdx.x, n, (nvshmem_my_pe() + 1) % nvshmem_n_pes());
}"""
STEPS = 1000


def measure(pool):
    step, x = pool.compile(SOURCE)["step"][1, 32], pool.zeros(32, "int32")

    def as_launches():
        for n in range(STEPS):
            step(x, n)

    def queued():
        steps = pool.sequence()
        for n in range(STEPS):
            steps.launch(step, x, n)
        return steps

    for name, action in [("run", queued().run), ("queued and run", lambda: queued().run())]:
        sequence, launches = side_by_side(action, as_launches, 5)
        report(f"{STEPS} steps on {pool.pes} PEs, {name}", sequence, ("the launches", launches))


def main():
    describe_machine()
    for pes in (2, 4):
        with nl.Pool(pes) as pool:
            measure(pool)


if __name__ == "__main__":
    main()
