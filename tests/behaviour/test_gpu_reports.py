"""The words for what the GPU's wrappers record. These need no GPU."""

import numpy as np

from nvshmem_lab.backends.contract import Buffer, Launch, PeFinding, Pointer
from nvshmem_lab.backends.gpu.worker.records import NOTE, Alarm, Problem, waiters_in
from nvshmem_lab.backends.gpu.worker.reports import GpuReporter
from nvshmem_lab.compiler.ptx.sites import Site
from nvshmem_lab.support.places import Place

HEAP = 1 << 40
BUFFER = Buffer(0, 256, 64)
SITES = [
    Site("nvlab_int32_wait_until_any", "cell.cu", 4),
    Site("nvlab_barrier_all", "", 0),
    Site("nvlab_putmem", "cell.cu", 6),
]


def reporter():
    arguments = (Pointer(BUFFER, 0, "head", 4), b"\0", Pointer(BUFFER, 32, "tail", 4))
    launch = Launch(1, "k", (2, 2, 1), (4, 1, 1), 0, True, arguments)
    return GpuReporter(launch, SITES, 2, lambda offset: HEAP + offset)


def test_notes_become_one_finding_for_each_site():
    notes = np.zeros(16, NOTE)
    notes[9:12] = (1, 4, HEAP + 256 + 40, 2**64 - 2, 5)
    notes[3]["site"] = 2
    assert list(map(reporter().waiting, waiters_in(notes.tobytes()))) == [
        PeFinding(
            None,
            "waits for tail[2] < -2, which is 5, or for another of its set",
            (Place("cell.cu", 4),),
            "block (0, 1), thread 1 and 2 more",
        ),
        PeFinding(None, "waits in a barrier or collective", (), "block (0, 0), thread 3"),
    ]


def test_a_range_is_named_after_the_array_in_which_it_starts():
    alarm = Alarm(1, Problem.BAD_WRITE, 3, 1, 5, HEAP + 256 + 4, 1 << 40)
    inside, outside = reporter().fault(alarm), reporter().fault(alarm._replace(address=HEAP))
    assert (inside.kind, inside.threads) == ("not-symmetric", "block (1, 0), thread 1")
    assert "at head[1] on PE 1, which runs past the end" in inside.text
    assert "at address 0x10000000000 on PE 1, which is not symmetric" in outside.text
