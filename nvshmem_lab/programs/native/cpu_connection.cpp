// A program's link to the worker that is its device. cpu/connection.py is the other end.
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <string>

#include "call.h"

namespace nvlab {
namespace {

// What the worker asks of a thread that has made a call. RETURN ends the call.
enum Order : u64 { RETURN, READ, WRITE, READ_ARGUMENTS, PRINT, MAP };

struct Message {
    Order order;
    u64 address, size;
};

template <class Transfer> void transfer(Transfer some, char *data, size_t nbytes) {
    while (nbytes) {
        const ssize_t done = some(data, nbytes);
        if (done < 0 && errno == EINTR) continue;
        // CUDA would have touched the memory itself, and crashed.
        if (done < 0 && errno == EFAULT) raise(SIGSEGV);
        if (done <= 0) raise(SIGKILL);  // the worker has gone
        data += done;
        nbytes -= done;
    }
}

// Each thread has its own, so that one can wait while another goes on.
class Connection {
    int socket = -1;

    void open() {
        int ends[2];
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) abort();
        alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
        iovec one_byte{control, 1};
        msghdr message{nullptr, 0, &one_byte, 1, control, sizeof(control), 0};
        *CMSG_FIRSTHDR(&message) = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &ends[1], sizeof(int));
        if (sendmsg(settings.socket, &message, 0) < 0) abort();
        close(ends[1]);
        socket = ends[0];

        // Unlike a destructor, this leaves the main thread's open for static objects to use.
        static const pthread_key_t closer = [] {
            pthread_key_t key;
            pthread_key_create(&key, [](void *own) { close(((Connection *)own)->socket); });
            return key;
        }();
        pthread_setspecific(closer, this);
    }

  public:
    void give(const void *data, size_t nbytes) {
        if (socket < 0) open();
        transfer([&](char *from, size_t n) { return ::send(socket, from, n, MSG_NOSIGNAL); },
                 (char *)data, nbytes);
    }

    void take(void *data, size_t nbytes) {
        transfer([&](char *to, size_t n) { return recv(socket, to, n, 0); }, (char *)data, nbytes);
    }

    std::string take(size_t nbytes) {
        std::string data(nbytes, 0);
        take(data.data(), nbytes);
        return data;
    }
};

thread_local Connection connection;

void give_arguments(const char *const *arguments, u64 count) {
    const std::string sizes = connection.take(count * sizeof(u32));
    std::string values;
    for (u64 n = 0; n < count; ++n) values.append(arguments[n], ((const u32 *)sizes.data())[n]);
    connection.give(values.data(), values.size());
}

__attribute__((constructor(102))) void end_with_worker() {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const int descriptors[] = {settings.report, settings.socket, settings.arena};
    for (int descriptor : descriptors) fcntl(descriptor, F_SETFD, FD_CLOEXEC);
}

}  // namespace

u64 send(const Request &request) {
    const int programs_errno = errno;
    connection.give(&request, sizeof(request));
    for (Message message;;) {
        connection.take(&message, sizeof(message));
        switch (message.order) {
            case RETURN: errno = programs_errno; return message.address;
            case READ: connection.give((void *)message.address, message.size); break;
            case WRITE: connection.take((void *)message.address, message.size); break;
            case READ_ARGUMENTS: give_arguments((char **)message.address, message.size); break;
            case PRINT:
                fwrite(connection.take(message.size).data(), 1, message.size, stdout);
                break;
            case MAP: {
                const void *mapped = mmap(nullptr, message.size, PROT_READ | PROT_WRITE, MAP_SHARED,
                                          settings.arena, message.address);
                connection.give(&mapped, sizeof(mapped));
            }
        }
    }
}

}  // namespace nvlab
