// How the code that is linked into a program reaches its worker. process/records.py has the
// worker's view of these structures. It includes nothing, so that generated code compiles at once.
#pragma once

namespace nvlab {

typedef unsigned int u32;
typedef unsigned long long u64;

constexpr int kMostArguments = 12, kMostFrames = 48;

// The calls that led somewhere, innermost first, as offsets into the program. 0 ends them.
struct Frames {
    u32 offsets[kMostFrames];
};

struct Request {
    char name[64];
    u64 arguments[kMostArguments];
    Frames frames;
};

// What the worker has put in the environment. A program on the CPU has a `socket` and an `arena`,
// and one on a GPU a `hook` and an `image`.
struct Settings {
    int report, socket, arena;
    u64 (*hook)(const Request *);
    const void *image;
};

extern Settings settings;

void take_frames(Frames &frames);
// Ends the program on every PE.
[[noreturn]] void exit_everywhere(int status);
// Each backend has its own.
u64 send(const Request &request);

template <class T> u64 bits_of(T value) {
    static_assert(sizeof(T) <= sizeof(u64));
    u64 bits = 0;
    __builtin_memcpy(&bits, &value, sizeof(T));
    return bits;
}

// Has the worker do something, and waits for its answer.
template <class Result = int, class... Arguments>
Result call(const char *name, Arguments... arguments) {
    static_assert(sizeof...(Arguments) <= kMostArguments);
    Request request{{}, {bits_of(arguments)...}, {}};
    __builtin_strncpy(request.name, name, sizeof(request.name) - 1);
    take_frames(request.frames);
    const u64 answer = send(request);
    Result result;
    __builtin_memcpy(&result, &answer, sizeof(Result));
    return result;
}

}  // namespace nvlab
