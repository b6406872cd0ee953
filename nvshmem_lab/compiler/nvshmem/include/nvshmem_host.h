// The part of NVSHMEM's host API that the table of calls does not give. host_header.py adds that.
#include <assert.h>
#include <cuda_runtime.h>
#include <errno.h>
#include <limits.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NVSHMEM_MPI_SUPPORT

// It is internal to NVSHMEM, but its benchmarks use it, and so do programs copied from those.
#define NVSHMEMI_ERROR_PRINT(format, ...)                                                          \
    fprintf(stderr, "%s, line %d: " format "\n", __FILE__, __LINE__, ##__VA_ARGS__)

enum {
    NVSHMEM_THREAD_SINGLE,
    NVSHMEM_THREAD_FUNNELED,
    NVSHMEM_THREAD_SERIALIZED,
    NVSHMEM_THREAD_MULTIPLE
};

enum {
    NVSHMEM_STATUS_NOT_INITIALIZED,
    NVSHMEM_STATUS_IS_BOOTSTRAPPED,
    NVSHMEM_STATUS_IS_INITIALIZED,
    NVSHMEM_STATUS_LIMITED_MPG,
    NVSHMEM_STATUS_FULL_MPG,
    NVSHMEM_STATUS_INVALID = INT_MAX
};

enum {
    NVSHMEMX_INIT_THREAD_PES = 1,
    NVSHMEMX_INIT_WITH_MPI_COMM = 2,
    NVSHMEMX_INIT_WITH_SHMEM = 4,
    NVSHMEMX_INIT_WITH_UNIQUEID = 8
};

// Programs send it to each other by its size.
typedef struct {
    char bytes[128];
} nvshmemx_uniqueid_t;
#define NVSHMEMX_UNIQUEID_INITIALIZER {{0}}

// Only nvshmem_start.cpp reads it, so it need not be laid out as NVSHMEM's is.
typedef struct {
    void *mpi_comm;
    int rank, ranks;
} nvshmemx_init_attr_t;
#define NVSHMEMX_INIT_ATTR_INITIALIZER {NULL, 0, 0}

// On a GPU, NVSHMEM itself reads this one. The version holds the struct's size.
typedef struct {
    int version, num_contexts;
    uint64_t uniqueid;
    char reserved[48];
} nvshmem_team_config_t;
#define NVSHMEM_TEAM_CONFIG_INITIALIZER {2 << 16 | 64, -1, UINT64_MAX, {0}}
#define NVSHMEM_TEAM_CONFIG_MASK_NUM_CONTEXTS 1

#ifdef __cplusplus
#define NVLAB_EXTERN extern "C"
extern "C" {
#else
#define NVLAB_EXTERN
#endif

void nvshmem_init(void);
int nvshmem_init_thread(int requested, int *provided);
int nvshmemx_init_attr(unsigned flags, nvshmemx_init_attr_t *attributes);
int nvshmemx_hostlib_init_attr(unsigned flags, nvshmemx_init_attr_t *attributes);
int nvshmemx_get_uniqueid(nvshmemx_uniqueid_t *id);
int nvshmemx_set_attr_uniqueid_args(int rank, int ranks, const nvshmemx_uniqueid_t *id,
                                    nvshmemx_init_attr_t *attributes);
int nvshmemx_set_attr_mpi_comm_args(void *communicator, nvshmemx_init_attr_t *attributes);
int nvshmemx_init_status(void);
void nvshmem_query_thread(int *provided);
void nvshmem_finalize(void);
void nvshmemx_hostlib_finalize(void);
void nvshmem_global_exit(int status);

void *nvshmem_malloc(size_t nbytes);
void *nvshmem_calloc(size_t count, size_t size);
void *nvshmem_align(size_t alignment, size_t nbytes);
void nvshmem_free(void *address);
int nvshmemx_buffer_register(void *address, size_t nbytes);
int nvshmemx_buffer_unregister(void *address);
void nvshmemx_buffer_unregister_all(void);
void *nvshmemx_buffer_register_symmetric(void *address, size_t nbytes, int flags);
int nvshmemx_buffer_unregister_symmetric(void *address, size_t nbytes);

int nvshmem_team_split_strided(nvshmem_team_t parent, int start, int stride, int size,
                               const nvshmem_team_config_t *config, long mask,
                               nvshmem_team_t *team);
int nvshmem_team_split_2d(nvshmem_team_t parent, int width, const nvshmem_team_config_t *row_config,
                          long row_mask, nvshmem_team_t *row,
                          const nvshmem_team_config_t *column_config, long column_mask,
                          nvshmem_team_t *column);
void nvshmem_team_get_config(nvshmem_team_t team, nvshmem_team_config_t *config);
void nvshmem_team_destroy(nvshmem_team_t team);

int nvshmemx_collective_launch(const void *kernel, dim3 grid, dim3 block, void **arguments,
                               size_t shared, cudaStream_t stream);
int nvshmemx_collective_launch_query_gridsize(const void *kernel, dim3 block, void **arguments,
                                              size_t shared, int *blocks);

// These take the driver's handles, which would need <cuda.h>.
int nvshmemx_cumodule_init(struct CUmod_st *module);
int nvshmemx_cumodule_finalize(struct CUmod_st *module);
int nvshmemx_culibrary_init(struct CUlib_st *library);
int nvshmemx_culibrary_finalize(struct CUlib_st *library);

#ifdef __cplusplus
}
#endif
