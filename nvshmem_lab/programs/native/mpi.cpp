// Tells the worker when MPI starts and ends, through its profiling interface.
#include <mpi.h>

#include "call.h"

using nvlab::call;

void nvlab_find_rank(const void *communicator, int &rank, int &ranks) {
    PMPI_Comm_rank(*(const MPI_Comm *)communicator, &rank);
    PMPI_Comm_size(*(const MPI_Comm *)communicator, &ranks);
}

extern "C" {

int MPI_Init_thread(int *count, char ***arguments, int required, int *provided) {
    call("mpi_starts");
    const int status = PMPI_Init_thread(count, arguments, required, provided);
    call("mpi_has_started");
    return status;
}

int MPI_Init(int *count, char ***arguments) {
    int provided;
    return MPI_Init_thread(count, arguments, MPI_THREAD_SINGLE, &provided);
}

int MPI_Finalize() {
    call("mpi_ends");
    const int status = PMPI_Finalize();
    call("mpi_has_ended");
    return status;
}

int MPI_Abort(MPI_Comm, int status) { nvlab::exit_everywhere(status); }
}
