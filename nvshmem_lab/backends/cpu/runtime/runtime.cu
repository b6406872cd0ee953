// Everything that a lowered kernel calls, and the scheduler that calls the kernel.
#include <nvshmem.h>

#include "collectives.cuh"
#include "hints.cuh"
#include "library.cuh"
#include "programs.cuh"
#include "stalls.cuh"
#include "steps.cuh"
#include "tracing.cuh"
#include "waits.cuh"

#if CHECKED
#include "checker/run.cuh"
#endif
