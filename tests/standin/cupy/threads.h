// Enough of CUDA to run our kernels on one core. A block's threads are fibers, and each runs
// until its next barrier. They take turns upwards in even blocks and downwards in odd ones, so
// that a missing barrier gives wrong values whichever way the data flows.
#include <math.h>
#include <setjmp.h>
#include <stddef.h>
#include <ucontext.h>
#include <utility>

#define __global__
#define __device__
#define __shared__ static
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)

static struct { unsigned x; } threadIdx, blockIdx, gridDim;
inline void atomicOr(unsigned* word, unsigned bits) { *word |= bits; }
inline unsigned atomicAdd(unsigned* word, unsigned more) { return (*word += more) - more; }
inline void __threadfence() {}
inline long long __double_as_longlong(double number) {
    long long bits;
    __builtin_memcpy(&bits, &number, sizeof bits);
    return bits;
}

namespace fibers {
constexpr int MOST = 256, STACK = 1 << 16;
struct Fiber { ucontext_t context; jmp_buf place; bool started, finished; };
static Fiber scheduler, threads[MOST];
static char stacks[MOST][STACK];
static void (*body)();

static __noinline__ void pass(Fiber& from, Fiber& to) {
    from.started = true;
#ifdef __SANITIZE_ADDRESS__  // It cannot follow a long jump to another stack.
    swapcontext(&from.context, &to.context);
#else  // Unlike swapcontext, these make no system call.
    if (_setjmp(from.place)) return;
    if (to.started) _longjmp(to.place, 1);
    setcontext(&to.context);
#endif
}

static void serve() {
    for (Fiber& self = threads[threadIdx.x];; pass(self, scheduler)) body(), self.finished = true;
}

static void prepare(int thread) {
    ucontext_t& context = threads[thread].context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks[thread], context.uc_stack.ss_size = STACK;
    makecontext(&context, serve, 0);
}

static const char* run_grid(int blocks, int count, int lost) {
    if (count > MOST) return "too many threads";
    gridDim.x = blocks;
    for (int block = blocks - 1; block >= 0; block--) {
        blockIdx.x = block;
        for (int finished = 0; finished < count && block != lost;) {
            for (int turn = 0; turn < count; turn++) {
                Fiber& thread = threads[threadIdx.x = block % 2 ? count - 1 - turn : turn];
                if (!thread.started) prepare(threadIdx.x);
                thread.finished = false;
                pass(scheduler, thread);
                finished += thread.finished;
            }
            if (0 < finished && finished < count) {
                for (Fiber& thread : threads) thread.started = false;
                return "some threads left while others waited at a barrier";
            }
        }
    }
    return nullptr;
}

template <class... Parameters, size_t... at>
const char* launch(
    void (*kernel)(Parameters...), std::index_sequence<at...>, int blocks, int count, int lost,
    size_t given, void** addresses, size_t* sizes
) {
    if (given != sizeof...(at) || ((sizes[at] != sizeof(Parameters)) || ...))
        return "the arguments' number or sizes differ from the parameters'";
    static void** arguments;
    static void (*chosen)(Parameters...);
    arguments = addresses, chosen = kernel;
    body = [] { chosen(*(Parameters*)arguments[at]...); };
    return run_grid(blocks, count, lost);
}

template <class... Parameters>
auto positions(void (*)(Parameters...)) { return std::index_sequence_for<Parameters...>(); }
}

inline void __syncthreads() { fibers::pass(fibers::threads[threadIdx.x], fibers::scheduler); }

#define EXPORT(name) extern "C" __attribute__((visibility("default"))) const char* run_##name( \
    int grid, int count, int lost, int given, void** addresses, size_t* sizes) { \
    return fibers::launch(name, fibers::positions(name), grid, count, lost, given, addresses, \
        sizes); }
