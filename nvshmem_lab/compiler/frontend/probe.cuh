// Makes the compiler describe a kernel's parameters in the PTX, where signatures.py reads them.
// It includes nothing: libcu++'s traits would cost more than the rest of a small cell. It comes
// before the user's source, whose macros could otherwise rewrite it.
namespace nvlab_probe {

using Word = unsigned long long;

template <class T> struct Plain {
    using type = T;
    static constexpr bool is_const = false;
};
template <class T> struct Plain<const T> {
    using type = T;
    static constexpr bool is_const = true;
};
template <class T> struct Plain<volatile T> : Plain<T> {};
template <class T> struct Plain<const volatile T> : Plain<const T> {};

// A scalar's code is NumPy's letter for its kind, times 256, plus its size. Others have code 0.
template <class T, bool = __is_enum(T)> struct Scalar {
    static constexpr Word code = 0;
};
template <class T> struct Scalar<T, true> : Scalar<__underlying_type(T)> {};
template <class T> struct Scalar<T *, false> {
    static constexpr Word code = 'u' * 256 + 8;
};
#define NVLAB_SCALAR(T, kind)                                                                      \
    template <> struct Scalar<T, false> {                                                          \
        static constexpr Word code = (kind) * 256 + sizeof(T);                                     \
    };
#define NVLAB_INTEGER(T)                                                                           \
    NVLAB_SCALAR(signed T, 'i')                                                                    \
    NVLAB_SCALAR(unsigned T, 'u')
NVLAB_SCALAR(bool, 'b')
NVLAB_SCALAR(float, 'f')
NVLAB_SCALAR(double, 'f')
NVLAB_SCALAR(char, char(-1) < 0 ? 'i' : 'u')
NVLAB_SCALAR(char16_t, 'u')
NVLAB_SCALAR(char32_t, 'u')
NVLAB_INTEGER(char)
NVLAB_INTEGER(short)
NVLAB_INTEGER(int)
NVLAB_INTEGER(long)
NVLAB_INTEGER(long long)
#undef NVLAB_INTEGER
#undef NVLAB_SCALAR

// For a pointer or a reference, all but `is_pointer` describe what it points to.
struct Parameter {
    Word is_pointer, is_const, size, code;
};

template <class T, int = sizeof(T)> __host__ __device__ constexpr Parameter describe_value(int) {
    return {0, 0, sizeof(T), Scalar<T>::code};
}
template <class T> __host__ __device__ constexpr Parameter describe_value(long) { return {}; }

template <class T> struct Element {
    using type = T;
};
template <class T, decltype(sizeof(0)) N> struct Element<T[N]> : Element<T> {};

template <class T> struct Describe {
    static constexpr Parameter value = describe_value<T>(0);
};
template <class T> struct Describe<T *> {
    __host__ __device__ static constexpr Parameter pointer() {
        using Pointee = Plain<typename Element<T>::type>;
        Parameter described = describe_value<typename Pointee::type>(0);
        described.is_pointer = 1;
        described.is_const = Pointee::is_const;
        return described;
    }
    static constexpr Parameter value = pointer();
};
template <class T> struct Describe<T &> : Describe<T *> {};

template <int N> struct Signature {
    Parameter parameters[N + 1];
};

template <class... T>
__host__ __device__ constexpr Signature<sizeof...(T)> layout_of(void (*)(T...)) {
    return {{Describe<T>::value...}};
}

// Its mangled name spells out the parameter types.
template <int Id, class Kernel> __device__ char types_of = 1;

}  // namespace nvlab_probe

#define NVLAB_PROBE(id, ...)                                                                       \
    extern "C" {                                                                                   \
    __device__ auto nvlab_probe_kernel_##id = __VA_ARGS__;                                         \
    __device__ auto nvlab_probe_layout_##id = nvlab_probe::layout_of((decltype(__VA_ARGS__))0);    \
    __device__ char *nvlab_probe_types_##id = &nvlab_probe::types_of<id, decltype(__VA_ARGS__)>;   \
    }
