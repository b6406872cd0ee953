// PE 0 puts, and PE 1 reads. The argument names what MPI does between them.
#include <mpi.h>
#include <nvshmem.h>
#include <nvshmemx.h>

#include <string>

int main(int count, char **arguments) {
    MPI_Init(&count, &arguments);
    const std::string how = arguments[1];
    int rank, ranks;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    cudaSetDevice(rank);
    nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
    nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
    if (rank == 0) nvshmemx_get_uniqueid(&id);
    MPI_Bcast(&id, sizeof(id), MPI_BYTE, 0, MPI_COMM_WORLD);
    nvshmemx_set_attr_uniqueid_args(rank, ranks, &id, &attributes);
    nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes);

    int *x = (int *)nvshmem_calloc(1, sizeof(int)), value = 0;
    if (rank == 0) {
        nvshmem_int_p(x, 7, 1);  // put
        nvshmem_quiet();
    }
    if (how == "barrier") MPI_Barrier(MPI_COMM_WORLD);
    if (how == "message" || how == "wrong_way") {
        if (rank == (how == "wrong_way")) MPI_Send(&value, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD);
        else MPI_Recv(&value, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    if (how == "deadlock") {
        if (rank == 0) MPI_Barrier(MPI_COMM_WORLD);  // deadlock
        else nvshmem_barrier_all();  // deadlock
    }
    if (rank == 1) cudaMemcpy(&value, x, sizeof(int), cudaMemcpyDeviceToHost);  // read
    printf("%d\n", value);
    nvshmem_free(x);
    nvshmem_finalize();
    MPI_Finalize();
}
