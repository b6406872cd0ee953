// Tells the worker what each of MPI's calls waits for, which is also what the call orders.
#include <mpi.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "call.h"

using nvlab::call;
using nvlab::u64;

namespace {

// Whose entry into a collective a rank cannot return without.
enum Awaited { EVERYONE, ROOT, EVERYONE_AT_ROOT, LOWER_RANKS };

constexpr int kAny = -1;

// Each of its ranks' PE.
std::vector<int> members_of(MPI_Comm communicator) {
    MPI_Group group, world;
    PMPI_Comm_group(communicator, &group);
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    int size;
    PMPI_Group_size(group, &size);
    std::vector<int> ranks(size), members(size);
    for (int rank = 0; rank < size; ++rank) ranks[rank] = rank;
    PMPI_Group_translate_ranks(group, size, ranks.data(), world, members.data());
    PMPI_Group_free(&group);
    PMPI_Group_free(&world);
    return members;
}

// A kernel's addresses lie above all of the host's.
void require_host_memory(const void *first, const void *second = nullptr) {
    for (const void *buffer : {first, second})
        if (buffer != MPI_IN_PLACE && (u64)buffer >> 48) call("device memory in a call of MPI");
}

template <class Work>
int collective(MPI_Comm communicator, Awaited awaited, int root, const void *sent,
               const void *received, Work work) {
    require_host_memory(sent, received);
    const std::vector<int> members = members_of(communicator);
    call("mpi_collective_begins", members.data(), members.size(), awaited, root);
    const int status = work();
    call("mpi_collective_ends");
    return status;
}

void note_send(const void *buffer, int rank, int tag, MPI_Comm communicator) {
    require_host_memory(buffer);
    const std::vector<int> members = members_of(communicator);
    if (rank >= 0 && rank < (int)members.size()) call("mpi_sends", members[rank], tag);
}

// A receive that has been posted.
struct Receive {
    std::vector<int> members;
    int rank, tag;

    void note_waiting() const {
        if (rank == MPI_ANY_SOURCE || (rank >= 0 && rank < (int)members.size()))
            call("mpi_awaits", rank == MPI_ANY_SOURCE ? kAny : members[rank],
                 tag == MPI_ANY_TAG ? kAny : tag);
    }

    void note_arrival(const MPI_Status &status) const {
        const bool has_sender = status.MPI_SOURCE >= 0 && status.MPI_SOURCE < (int)members.size();
        call("mpi_has_received", has_sender ? members[status.MPI_SOURCE] : kAny, status.MPI_TAG);
    }
};

template <class Work>
int receive(const void *buffer, int rank, int tag, MPI_Comm communicator, MPI_Status *wanted,
            Work work) {
    require_host_memory(buffer);
    const Receive posted{members_of(communicator), rank, tag};
    MPI_Status status{};
    posted.note_waiting();
    const int result = work(&status);
    posted.note_arrival(status);
    if (wanted != MPI_STATUS_IGNORE) *wanted = status;
    return result;
}

std::mutex lock;
std::map<MPI_Request, Receive> receives;

// `work` completes some of the requests. It fills in a status for each, at the request's index.
template <class Work> int complete(int count, MPI_Request *requests, bool awaits_all, Work work) {
    const std::vector<MPI_Request> before(requests, requests + count);
    std::vector<MPI_Status> statuses(count);
    std::unique_lock guard(lock);
    for (MPI_Request request : before)
        if (awaits_all && receives.count(request)) receives[request].note_waiting();
    guard.unlock();
    const int result = work(statuses.data());
    guard.lock();
    for (int n = 0; n < count; ++n) {
        if (requests[n] != MPI_REQUEST_NULL || !receives.count(before[n])) continue;
        receives[before[n]].note_arrival(statuses[n]);
        receives.erase(before[n]);
    }
    return result;
}

template <class Work>
int complete_all(int count, MPI_Request *requests, MPI_Status *wanted, bool waits, Work work) {
    return complete(count, requests, waits, [&](MPI_Status *statuses) {
        const int result = work(statuses);
        if (wanted != MPI_STATUSES_IGNORE) std::copy_n(statuses, count, wanted);
        return result;
    });
}

template <class Work>
int complete_one(int count, MPI_Request *requests, int *index, MPI_Status *wanted, Work work) {
    return complete(count, requests, false, [&](MPI_Status *statuses) {
        MPI_Status status{};
        const int result = work(&status);
        if (*index >= 0 && *index < count) statuses[*index] = status;
        if (wanted != MPI_STATUS_IGNORE) *wanted = status;
        return result;
    });
}

}  // namespace

#define COLLECTIVE(name, awaited, root, sent, received, ...)                                       \
    return collective(comm, awaited, root, sent, received, [&] { return P##name(__VA_ARGS__); })

#define SEND(name)                                                                                 \
    int MPI_##name(const void *data, int n, MPI_Datatype type, int rank, int tag, MPI_Comm comm) { \
        note_send(data, rank, tag, comm);                                                          \
        return PMPI_##name(data, n, type, rank, tag, comm);                                        \
    }

#define START_SEND(name)                                                                           \
    int MPI_##name(const void *data, int n, MPI_Datatype type, int rank, int tag, MPI_Comm comm,   \
                   MPI_Request *request) {                                                         \
        note_send(data, rank, tag, comm);                                                          \
        return PMPI_##name(data, n, type, rank, tag, comm, request);                               \
    }

#define REDUCTION(name, awaited, Count)                                                            \
    int name(const void *in, void *out, Count n, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {    \
        COLLECTIVE(name, awaited, 0, in, out, in, out, n, type, op, comm);                         \
    }

#define EXCHANGE(name)                                                                             \
    int name(const void *in, int n, MPI_Datatype type, void *out, int m, MPI_Datatype out_type,    \
             MPI_Comm comm) {                                                                      \
        COLLECTIVE(name, EVERYONE, 0, in, out, in, n, type, out, m, out_type, comm);               \
    }

#define ROOTED(name, awaited)                                                                      \
    int name(const void *in, int n, MPI_Datatype type, void *out, int m, MPI_Datatype out_type,    \
             int root, MPI_Comm comm) {                                                            \
        COLLECTIVE(name, awaited, root, nullptr, nullptr, in, n, type, out, m, out_type, root,     \
                   comm);                                                                          \
    }

extern "C" {

SEND(Send)
SEND(Ssend)
SEND(Bsend)
SEND(Rsend)
START_SEND(Isend)
START_SEND(Issend)
REDUCTION(MPI_Allreduce, EVERYONE, int)
REDUCTION(MPI_Reduce_scatter, EVERYONE, const int *)
REDUCTION(MPI_Reduce_scatter_block, EVERYONE, int)
REDUCTION(MPI_Scan, LOWER_RANKS, int)
REDUCTION(MPI_Exscan, LOWER_RANKS, int)
EXCHANGE(MPI_Allgather)
EXCHANGE(MPI_Alltoall)
ROOTED(MPI_Gather, EVERYONE_AT_ROOT)
ROOTED(MPI_Scatter, ROOT)

int MPI_Barrier(MPI_Comm comm) { COLLECTIVE(MPI_Barrier, EVERYONE, 0, nullptr, nullptr, comm); }

int MPI_Bcast(void *data, int n, MPI_Datatype type, int root, MPI_Comm comm) {
    COLLECTIVE(MPI_Bcast, ROOT, root, data, nullptr, data, n, type, root, comm);
}

int MPI_Reduce(const void *in, void *out, int n, MPI_Datatype type, MPI_Op op, int root,
               MPI_Comm comm) {
    COLLECTIVE(MPI_Reduce, EVERYONE_AT_ROOT, root, in, nullptr, in, out, n, type, op, root, comm);
}

int MPI_Gatherv(const void *in, int n, MPI_Datatype type, void *out, const int *counts,
                const int *starts, MPI_Datatype out_type, int root, MPI_Comm comm) {
    COLLECTIVE(MPI_Gatherv, EVERYONE_AT_ROOT, root, in, nullptr, in, n, type, out, counts, starts,
               out_type, root, comm);
}

int MPI_Scatterv(const void *in, const int *counts, const int *starts, MPI_Datatype type, void *out,
                 int n, MPI_Datatype out_type, int root, MPI_Comm comm) {
    COLLECTIVE(MPI_Scatterv, ROOT, root, nullptr, out, in, counts, starts, type, out, n, out_type,
               root, comm);
}

int MPI_Allgatherv(const void *in, int n, MPI_Datatype type, void *out, const int *counts,
                   const int *starts, MPI_Datatype out_type, MPI_Comm comm) {
    COLLECTIVE(MPI_Allgatherv, EVERYONE, 0, in, out, in, n, type, out, counts, starts, out_type,
               comm);
}

int MPI_Alltoallv(const void *in, const int *in_counts, const int *in_starts, MPI_Datatype type,
                  void *out, const int *counts, const int *starts, MPI_Datatype out_type,
                  MPI_Comm comm) {
    COLLECTIVE(MPI_Alltoallv, EVERYONE, 0, in, out, in, in_counts, in_starts, type, out, counts,
               starts, out_type, comm);
}

int MPI_Recv(void *data, int n, MPI_Datatype type, int rank, int tag, MPI_Comm comm,
             MPI_Status *wanted) {
    return receive(data, rank, tag, comm, wanted, [&](MPI_Status *status) {
        return PMPI_Recv(data, n, type, rank, tag, comm, status);
    });
}

int MPI_Sendrecv(const void *in, int n, MPI_Datatype type, int to, int to_tag, void *out, int m,
                 MPI_Datatype out_type, int from, int tag, MPI_Comm comm, MPI_Status *wanted) {
    note_send(in, to, to_tag, comm);
    return receive(out, from, tag, comm, wanted, [&](MPI_Status *status) {
        return PMPI_Sendrecv(in, n, type, to, to_tag, out, m, out_type, from, tag, comm, status);
    });
}

int MPI_Sendrecv_replace(void *data, int n, MPI_Datatype type, int to, int to_tag, int from,
                         int tag, MPI_Comm comm, MPI_Status *wanted) {
    note_send(data, to, to_tag, comm);
    return receive(data, from, tag, comm, wanted, [&](MPI_Status *status) {
        return PMPI_Sendrecv_replace(data, n, type, to, to_tag, from, tag, comm, status);
    });
}

int MPI_Irecv(void *data, int n, MPI_Datatype type, int rank, int tag, MPI_Comm comm,
              MPI_Request *request) {
    require_host_memory(data);
    const int result = PMPI_Irecv(data, n, type, rank, tag, comm, request);
    const std::lock_guard guard(lock);
    if (result == MPI_SUCCESS) receives[*request] = {members_of(comm), rank, tag};
    return result;
}

int MPI_Waitall(int n, MPI_Request *requests, MPI_Status *wanted) {
    return complete_all(n, requests, wanted, true,
                        [&](MPI_Status *all) { return PMPI_Waitall(n, requests, all); });
}

int MPI_Testall(int n, MPI_Request *requests, int *is_done, MPI_Status *wanted) {
    return complete_all(n, requests, wanted, false,
                        [&](MPI_Status *all) { return PMPI_Testall(n, requests, is_done, all); });
}

int MPI_Wait(MPI_Request *request, MPI_Status *wanted) {
    return complete_all(1, request, wanted == MPI_STATUS_IGNORE ? MPI_STATUSES_IGNORE : wanted,
                        true, [&](MPI_Status *status) { return PMPI_Wait(request, status); });
}

int MPI_Test(MPI_Request *request, int *is_done, MPI_Status *wanted) {
    int index;
    return MPI_Testany(1, request, &index, is_done, wanted);
}

int MPI_Waitany(int n, MPI_Request *requests, int *index, MPI_Status *wanted) {
    return complete_one(n, requests, index, wanted,
                        [&](MPI_Status *one) { return PMPI_Waitany(n, requests, index, one); });
}

int MPI_Testany(int n, MPI_Request *requests, int *index, int *is_done, MPI_Status *wanted) {
    return complete_one(n, requests, index, wanted, [&](MPI_Status *one) {
        return PMPI_Testany(n, requests, index, is_done, one);
    });
}
}
