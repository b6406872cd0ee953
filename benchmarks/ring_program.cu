// Each PE sends its number, plus EDIT, to the next.
#include <nvshmem.h>
#include <nvshmemx.h>
#include <stdio.h>

__global__ void send(int *inbox) {
    const int me = nvshmem_my_pe();
    nvshmem_int_p(inbox, me + EDIT, (me + 1) % nvshmem_n_pes());
}

int main() {
    nvshmem_init();
    int gpus, received;
    cudaGetDeviceCount(&gpus);
    cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus);
    int *inbox = (int *)nvshmem_malloc(sizeof(int));
    send<<<1, 1>>>(inbox);
    nvshmemx_barrier_all_on_stream(0);
    cudaMemcpy(&received, inbox, sizeof(int), cudaMemcpyDeviceToHost);
    printf("PE %d received %d\n", nvshmem_my_pe(), received);
    nvshmem_free(inbox);
    nvshmem_finalize();
}
