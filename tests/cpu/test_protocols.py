"""Ways to synchronise, right and wrong, with verdicts taken from the memory models."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.cases import CLEAN_PROTOCOLS, FAULTY_PROTOCOLS, case_name, findings_of

SEEDS = range(3)


def checked(seed):
    return {"check": True, "seed": seed, "timeout": 60}


@pytest.mark.parametrize("case", FAULTY_PROTOCOLS, ids=case_name)
def test_a_faulty_protocol_is_reported_under_every_seed(case, cpu):
    pool = cpu(case.spec["pes"])
    for seed in SEEDS:
        findings = findings_of(lambda seed=seed: case.launch(pool, checked(seed)))
        assert {finding.kind for finding in findings} & set(case.spec["kinds"]), f"seed {seed}"
        assert all(finding.is_warning for finding in findings) == case.spec["warning"]


@pytest.mark.parametrize("case", CLEAN_PROTOCOLS, ids=case_name)
def test_a_correct_protocol_has_no_finding(case, cpu):
    pool = cpu(case.spec["pes"])
    for seed in SEEDS:
        assert findings_of(lambda seed=seed: case.launch(pool, checked(seed))) == []


@pytest.mark.parametrize("case", CLEAN_PROTOCOLS, ids=case_name)
def test_late_delivery_leaves_a_correct_protocols_values_alone(case, cpu):
    pool = cpu(case.spec["pes"])
    usual = case.values(case.launch(pool, {"timeout": 60}))
    for seed in SEEDS:
        result = case.launch(pool, {"delivery": "late", "seed": seed, "timeout": 60})
        np.testing.assert_equal(case.values(result), usual)


STEPS = """#include <nvshmem.h>
#include <nvshmemx.h>

__device__ int peer() { return 1 - nvshmem_my_pe(); }

__global__ void produce(int* x, int count) {
    if (threadIdx.x < count) x[threadIdx.x] = threadIdx.x + 1;
}
__global__ void consume(int* out, int* x) { out[threadIdx.x] = 2 * x[3 - threadIdx.x]; }
__global__ void send(int* inbox) { nvshmem_int_p(inbox + threadIdx.x, 7, peer()); }
__global__ void send_nbi(int* inbox, int* x) { nvshmem_int_put_nbi(inbox, x, 4, peer()); }
__global__ void fetch(int* out, int* x) { nvshmem_int_get(out, x, 4, peer()); }
__global__ void quiet() { nvshmem_quiet(); }
__global__ void notify(uint64_t* flag, int epoch) {
    nvshmemx_signal_op(flag, epoch, NVSHMEM_SIGNAL_SET, peer());
}
__global__ void await(uint64_t* flag, int epoch) {
    nvshmem_signal_wait_until(flag, NVSHMEM_CMP_GE, epoch);
}
__global__ void swap(int* out, int* inbox, uint64_t* flag, int epoch) {
    nvshmem_int_p(inbox, epoch, peer());
    nvshmem_fence();
    nvshmemx_signal_op(flag, epoch, NVSHMEM_SIGNAL_SET, peer());
    nvshmem_signal_wait_until(flag, NVSHMEM_CMP_GE, epoch);
    *out += *inbox;
}
__global__ void count(int* x) { atomicAdd(x, 1); }
__global__ void count_in_block(int* x) { atomicAdd_block(x, 1); }
__global__ void consume_read_only(int* out, int* x) { out[threadIdx.x] = __ldg(x + threadIdx.x); }
"""


@pytest.fixture
def lab(cpu):
    """An empty sequence, with the kernels and arrays that the protocols below use."""
    pool = cpu(2)
    module = pool.compile(STEPS)
    single = ["send_nbi", "fetch", "quiet", "notify", "await", "swap"]
    wide = ["produce", "consume", "send", "count", "count_in_block", "consume_read_only"]
    kernels = {name: module[name][1, 1] for name in single}
    kernels |= {name: module[name][1, 4] for name in wide}
    steps = pool.sequence()

    def launch(name, *arguments, stream=0):
        steps.launch(kernels[name], *arguments, stream=stream)

    return SimpleNamespace(
        steps=steps,
        launch=launch,
        kernels=kernels,
        x=pool.zeros(4, "int32"),
        inbox=pool.zeros(4, "int32"),
        out=pool.zeros(4, "int32"),
        unwritten=pool.empty(4, "int32"),
        flag=pool.zeros(1, "uint64"),
    )


def inbox_reused_without_a_barrier(lab, correct):
    for epoch in (1, 2):
        lab.launch("swap", lab.out, lab.inbox, lab.flag, epoch)
        if correct:
            lab.steps.barrier()


def one_inbox_in_place_of_two(lab, correct):
    for epoch in range(1, 7):
        inbox = lab.x if correct and epoch % 2 else lab.inbox
        lab.launch("swap", lab.out, inbox, lab.flag, epoch)


def consumer_on_another_stream(lab, correct):
    lab.launch("produce", lab.x, 4, stream=1)
    if correct:
        lab.steps.wait(stream=0, on=1)
    lab.launch("consume", lab.out, lab.x)


def wait_given_before_the_producer(lab, correct):
    if not correct:
        lab.steps.wait(stream=1, on=2)
    lab.launch("produce", lab.x, 4, stream=2)
    if correct:
        lab.steps.wait(stream=1, on=2)
    lab.steps.wait(stream=0, on=1)
    lab.launch("consume", lab.out, lab.x)


def fill_beside_a_reader(lab, correct):
    lab.launch("consume", lab.out, lab.x)
    lab.steps.fill(lab.x, 5, stream=0 if correct else 1)


def fill_against_a_peers_put(lab, correct):
    lab.steps.fill(lab.inbox, 5)
    if correct:
        lab.steps.barrier()
    lab.launch("send", lab.inbox)


def copy_beside_a_writer(lab, correct):
    lab.launch("produce", lab.x, 4)
    if correct:
        lab.steps.wait(stream=1, on=0)
    lab.steps.copy(lab.out, lab.x, stream=1)


def put_unfinished_at_its_kernels_end(lab, correct):
    lab.launch("send", lab.inbox)
    if correct:
        lab.launch("quiet")
    lab.launch("notify", lab.flag, 1)
    lab.launch("await", lab.flag, 1)
    lab.launch("consume", lab.out, lab.inbox)


def nbi_source_refilled(lab, correct):
    lab.launch("send_nbi", lab.inbox, lab.x)
    if correct:
        lab.launch("quiet")
    lab.steps.fill(lab.x, 5)


def barrier_on_another_stream(lab, correct):
    lab.launch("send", lab.inbox, stream=1)
    if correct:
        lab.steps.wait(stream=0, on=1)
    lab.steps.barrier()
    lab.launch("consume", lab.out, lab.inbox)


def reader_beside_the_barrier(lab, correct):
    lab.launch("send", lab.inbox)
    lab.steps.barrier()
    if correct:
        lab.steps.wait(stream=1, on=0)
    lab.steps.copy(lab.out, lab.inbox, stream=1)


def get_before_the_peer_has_produced(lab, correct):
    lab.launch("produce", lab.x, 4)
    if correct:  # A kernel's end publishes its stores.
        lab.launch("notify", lab.flag, 1)
        lab.launch("await", lab.flag, 1)
    lab.launch("fetch", lab.out, lab.x)


def block_atomics_on_two_streams(lab, correct):
    for stream in (0, 1):
        lab.launch("count" if correct else "count_in_block", lab.x, stream=stream)


def read_only_load_beside_a_writer(lab, correct):
    lab.launch("produce", lab.x, 4)
    lab.launch("consume_read_only", lab.out, lab.x, stream=0 if correct else 1)


def producer_one_short(lab, correct):
    lab.launch("produce", lab.unwritten, 4 if correct else 3)
    lab.launch("consume", lab.out, lab.unwritten)


def unwritten_elements_copied_along(lab, correct):
    if correct:
        lab.steps.fill(lab.unwritten, 0)
    lab.launch("produce", lab.unwritten, 3)
    lab.steps.copy(lab.x, lab.unwritten)
    lab.launch("consume", lab.out, lab.x)


SEQUENCES = {
    inbox_reused_without_a_barrier: "race",
    one_inbox_in_place_of_two: "race",
    consumer_on_another_stream: "race",
    wait_given_before_the_producer: "race",
    fill_beside_a_reader: "race",
    fill_against_a_peers_put: "race",
    copy_beside_a_writer: "race",
    put_unfinished_at_its_kernels_end: "race",
    nbi_source_refilled: "race",
    barrier_on_another_stream: "race",
    reader_beside_the_barrier: "race",
    get_before_the_peer_has_produced: "race",
    block_atomics_on_two_streams: "race",
    read_only_load_beside_a_writer: "race",
    producer_one_short: "uninitialised",
    unwritten_elements_copied_along: "uninitialised",
}


def faults_of(run):
    return {finding.kind for finding in findings_of(run) if not finding.is_warning}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("protocol", SEQUENCES)
def test_a_faulty_sequence_is_reported(protocol, seed, lab):
    protocol(lab, correct=False)
    assert SEQUENCES[protocol] in faults_of(lambda: lab.steps.run(**checked(seed)))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("protocol", SEQUENCES)
def test_its_corrected_twin_has_no_finding(protocol, seed, lab):
    protocol(lab, correct=True)
    assert findings_of(lambda: lab.steps.run(**checked(seed))) == []


@pytest.mark.parametrize("check_the_producer", [False, True])
@pytest.mark.parametrize(("written", "faults"), [(3, {"uninitialised"}), (4, set())])
def test_unwritten_memory_is_remembered_between_launches(written, faults, check_the_producer, lab):
    lab.kernels["produce"].options(check=check_the_producer)(lab.unwritten, written)
    consume = lab.kernels["consume"].options(check=True)
    assert faults_of(lambda: consume(lab.out, lab.unwritten)) == faults
