// What NVRTC declares by itself, for libclang. The functions come from NVIDIA's own headers.
typedef unsigned long size_t;
typedef long ptrdiff_t;
typedef long clock_t;
typedef char* va_list;
#define NULL 0

#include <cuda_runtime.h>
#include <nv/target>

// NVIDIA's headers define these only for the compilers that they know.
#undef __align__
#undef __cluster_dims__
#undef __forceinline__
#undef __inline_hint__
#undef __managed__
#undef __maxnreg__
#undef __noinline__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#define __cluster_dims__(...)
#define __forceinline__ inline
#define __inline_hint__
#define __managed__ __device__
#define __maxnreg__(count)

#define _CG_LIMIT_INCLUDED_DEPENDENCIES  // cooperative groups without libcu++, which is ten times larger

namespace std {
template <class T> class initializer_list {
    const T* first;
    size_t count;

public:
    constexpr initializer_list() : first(), count() {}
    constexpr size_t size() const { return count; }
    constexpr const T* begin() const { return first; }
    constexpr const T* end() const { return first + count; }
};
template <class T> struct __unreferenced { typedef T type; };
template <class T> struct __unreferenced<T&> { typedef T type; };
template <class T> constexpr typename __unreferenced<T>::type&& move(T&& value) {
    return static_cast<typename __unreferenced<T>::type&&>(value);
}
template <class T> constexpr T&& forward(typename __unreferenced<T>::type& value) {
    return static_cast<T&&>(value);
}
}
