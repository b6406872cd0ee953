"""PEs brought up and launched with NVIDIA's libraries alone, as a baseline."""

import contextlib
import ctypes
import multiprocessing
import os
import subprocess
import tempfile
import time

ELEMENTS = 32 << 20


def ok(reply):
    assert not reply[0], reply[0]
    return reply[1] if len(reply) > 1 else None


def serve(pe, pes, pipe, barrier):
    import nvshmem.bindings as shmem
    from cuda import pathfinder
    from cuda.bindings import driver as cuda

    ok(cuda.cuInit(0))
    device = ok(cuda.cuDeviceGet(pe % ok(cuda.cuDeviceGetCount())))
    ok(cuda.cuCtxSetCurrent(ok(cuda.cuDevicePrimaryCtxRetain(device))))
    pathfinder.load_nvidia_dynamic_lib("nvshmem_host")
    unique_id, attributes = shmem.uniqueid(), shmem.InitAttr()
    if pe == 0:
        shmem.get_uniqueid(unique_id.ptr)
        pipe.send(ctypes.string_at(unique_id.ptr, shmem.uniqueid_dtype.itemsize))
    ctypes.memmove(unique_id.ptr, pipe.recv(), shmem.uniqueid_dtype.itemsize)
    shmem.set_attr_uniqueid_args(pe, pes, unique_id.ptr, attributes.ptr)
    shmem.hostlib_init_attr(shmem.Flags.INIT_WITH_UNIQUEID, attributes.ptr)
    pipe.send("ready")
    if cubin := pipe.recv():
        module = ok(cuda.cuModuleLoadData(cubin))
        shmem.cumodule_init(int(module))
        arrays = [shmem.malloc(nbytes) for nbytes in (4 * ELEMENTS, 4 * ELEMENTS, 8)]
        while job := pipe.recv():
            pipe.send(timed(cuda, module, arrays, barrier, *job))
    os._exit(0)


def timed(cuda, module, arrays, barrier, name, grid, block, n, repeats):
    """The stream waits on a host flag until the launch is queued, so only the kernel is timed."""
    kernel = ok(cuda.cuModuleGetFunction(module, name.encode()))
    arguments = (*arrays, n), (*[ctypes.c_void_p] * 3, ctypes.c_int)
    stream = ok(cuda.cuStreamCreate(1))
    began, ended = ok(cuda.cuEventCreate(0)), ok(cuda.cuEventCreate(0))
    host = ok(cuda.cuMemHostAlloc(4, cuda.CU_MEMHOSTALLOC_DEVICEMAP))
    opened, flag = ctypes.c_uint32.from_address(host), ok(cuda.cuMemHostGetDevicePointer(host, 0))
    opened.value, samples = 0, []
    for repeat in range(repeats + 3):
        ok(cuda.cuMemsetD8Async(arrays[2], 0, 8, stream))
        ok(cuda.cuStreamSynchronize(stream))
        meet(barrier)
        if repeat:  # the first launch loads the kernel, for which the driver may synchronise
            ok(cuda.cuStreamWaitValue32(stream, flag, repeat, 0))
        ok(cuda.cuEventRecord(began, stream))
        ok(cuda.cuLaunchKernel(kernel, grid, 1, 1, block, 1, 1, 0, stream, arguments, 0))
        ok(cuda.cuEventRecord(ended, stream))
        meet(barrier)
        opened.value = repeat
        ok(cuda.cuStreamSynchronize(stream))
        samples.append(ok(cuda.cuEventElapsedTime(began, ended)))
        meet(barrier)
    return samples[3:]


def meet(barrier):
    """It spins, since processes that sleep wake up far apart."""
    counts, pe = barrier
    counts[pe] += 1
    deadline = time.monotonic() + 20
    while min(counts[:]) < counts[pe]:
        assert time.monotonic() < deadline, "a PE has gone"


@contextlib.contextmanager
def mps(pes, gpus):
    """The settings for PEs, and a daemon if they share a GPU."""
    settings = {"NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME": "lo", "NVSHMEM_REMOTE_TRANSPORT": "none"}
    settings["NVSHMEM_DISABLE_LOCAL_ONLY_PROXY"] = "1"
    if pes <= gpus:
        yield settings
        return
    with tempfile.TemporaryDirectory() as folder:
        settings |= {"CUDA_MPS_PIPE_DIRECTORY": folder, "CUDA_MPS_LOG_DIRECTORY": folder}
        control = {"env": os.environ | settings, "check": True, "text": True}
        subprocess.run(["nvidia-cuda-mps-control", "-d"], **control)
        share = str(100 // -(-pes // gpus))
        try:
            yield settings | {
                "NVSHMEM_DISABLE_NCCL": "1",
                "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": share,
            }
        finally:
            subprocess.run(["nvidia-cuda-mps-control"], input="quit\n", **control)


@contextlib.contextmanager
def bare_pes(pes, gpus):
    """Yields a pipe to each PE, once all have initialised NVSHMEM."""
    context, before = multiprocessing.get_context("spawn"), dict(os.environ)
    counts, pairs = context.RawArray("q", pes), [context.Pipe() for _ in range(pes)]
    pipes = [ours for ours, _ in pairs]
    workers = [
        context.Process(target=serve, args=(pe, pes, theirs, (counts, pe)))
        for pe, (_, theirs) in enumerate(pairs)
    ]
    with mps(pes, gpus) as settings:
        os.environ.update(settings)
        for worker, (_, theirs) in zip(workers, pairs, strict=True):
            worker.start()
            theirs.close()
        os.environ.clear()
        os.environ.update(before)
        try:
            unique_id = pipes[0].recv()
            for pipe in pipes:
                pipe.send(unique_id)
            assert [pipe.recv() for pipe in pipes] == ["ready"] * pes
            yield pipes
        finally:
            for pipe in pipes:
                with contextlib.suppress(OSError):
                    pipe.send(None)
            for worker in workers:
                worker.join()
