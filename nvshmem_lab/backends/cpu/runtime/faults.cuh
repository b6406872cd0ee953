// Records what went wrong, for Python to put into words.
#pragma once
#include "host.cuh"

INLINE Fault &fault(Problem problem) {
    const Block *block = nvlab_block();
    Fault &fault = block->pe->fault;
    fault.problem = problem;
    fault.step = block->grid->step;
    fault.site = nvlab_thread()->site;
    fault.thread = nvlab_thread()->index;
    for (int axis = 0; axis < 3; ++axis) fault.block[axis] = block->index[axis];
    return fault;
}

OUTLINE void fail(Problem problem, u64 value = 0, u64 address = 0) {
    Fault &record = fault(problem);
    record.value = value;
    record.address = address;
    nvlab_stop();
}
