// What all our CUDA sources start with. NVRTC has no headers; its maths functions are built in.

typedef long long i64;

// Some rows of `Points`: `count` of them, named by `chosen`, of `total`. `starts` is null if dense.
struct Side {
    const real* values;
    const int* indices;
    const i64* starts;
    const real* norms;
    const double* factors;
    const i64* chosen;
    i64 count, total, width;
};

__device__ inline i64 least(i64 a, i64 b) { return a < b ? a : b; }
__device__ inline i64 thread_number() { return (i64)blockIdx.x * THREADS + threadIdx.x; }

// Unlike fmax, this lets the NaN of an overflow through to where it is reported.
__device__ inline real not_negative(real a) { return a < 0 ? 0 : a; }

__device__ inline real power(real base, i64 degree) {
    real result = 1;
    for (; degree; degree >>= 1, base *= base)
        if (degree & 1) result *= base;
    return result;
}
