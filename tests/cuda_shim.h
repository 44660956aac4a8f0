// Enough of CUDA to run the project's kernels, unchanged, on the CPU.
//
// Every CUDA thread is a coroutine that runs alone from one __syncthreads() to the next, and the
// order of the threads keeps changing. A kernel that lacks a barrier therefore reads stale values.
// Warps and timing are not modelled.
#include <coroutine>
#include <utility>

#define __global__
#define __device__
#define __launch_bounds__(threads, blocks)
#define __syncthreads() co_await shim::Barrier{__COUNTER__}

#ifdef __ELF__  // where the linker can gather shared memory, each block finds it full of NaN
#define __shared__ static __attribute__((section("shared_memory")))
extern char __start_shared_memory[] __attribute__((weak, visibility("hidden")));
extern char __stop_shared_memory[] __attribute__((weak, visibility("hidden")));
#else
#define __shared__ static
static char *__start_shared_memory, *__stop_shared_memory;
#endif

static struct {
    unsigned x, y;
} threadIdx, blockIdx, blockDim;

#define FUNCTION(name)                                            \
    static float name(float x) { return __builtin_##name##f(x); } \
    static double name(double x) { return __builtin_##name(x); }
FUNCTION(tanh) FUNCTION(exp) FUNCTION(log) FUNCTION(log1p) FUNCTION(sqrt)
FUNCTION(sin) FUNCTION(cos) FUNCTION(erfc) FUNCTION(fabs)
static float pow(float x, float y) { return __builtin_powf(x, y); }
static double pow(double x, double y) { return __builtin_pow(x, y); }
#define fma(a, b, c) ((a) * (b) + (c))  // rounded twice, which is far quicker without the instruction
static unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}

namespace shim {

constexpr int FINISHED = -1;
static struct Thread {
    std::coroutine_handle<> resume;
    int waiting_at;
} threads[1024], *running;

struct Barrier {
    int id;
    bool await_ready() { return false; }
    void await_suspend(std::coroutine_handle<> here) { *running = {here, id}; }
    void await_resume() {}
};

struct Promise {
    void get_return_object() {}
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
};

template <typename... Parameters, std::size_t... k>
static void call(void (*kernel)(Parameters...), void** arguments, std::index_sequence<k...>) {
    kernel(*static_cast<Parameters*>(arguments[k])...);
}

// False if a block's threads did not all meet at the same barrier, which can hang a real GPU.
template <typename... Parameters>
static bool launch(void (*kernel)(Parameters...), int blocks, int x, int y, void** arguments) {
    blockDim = {unsigned(x), unsigned(y)};
    const int count = x * y;
    unsigned random = 1;
    for (int block = 0; block < blocks; ++block) {
        blockIdx = {unsigned(block), 0};
        for (char* byte = __start_shared_memory; byte < __stop_shared_memory; ++byte) *byte = -1;
        for (bool first = true; first || threads[0].waiting_at != FINISHED; first = false) {
            random = random * 1664525 + 1013904223;
            for (int n = 0; n < count; ++n) {
                const int k = random >> 31 ? n : count - 1 - n;
                threadIdx = {unsigned(k % x), unsigned(k / x)};
                running = &threads[k];
                running->waiting_at = FINISHED;
                if (first) call(kernel, arguments, std::index_sequence_for<Parameters...>{});
                else running->resume();
            }
            for (int k = 1; k < count; ++k)
                if (threads[k].waiting_at != threads[0].waiting_at) return false;
        }
    }
    return true;
}

}  // namespace shim

template <typename... Parameters>
struct std::coroutine_traits<void, Parameters...> {
    using promise_type = shim::Promise;
};

#define EXPORT_KERNEL(name)                                                    \
    extern "C" bool launch_##name(int blocks, int x, int y, void** arguments) { \
        return shim::launch(name, blocks, x, y, arguments);                    \
    }
