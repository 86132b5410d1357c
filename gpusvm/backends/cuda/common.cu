// What all our CUDA sources start with. NVRTC has no headers; its maths functions are built in.

typedef long long i64;
typedef unsigned long long Address;

// Some rows of `Points`: `count` of them, named by `chosen`, of `total`. `starts` is null if the
// rows are dense, and `chosen` if all are meant.
struct Side {
    const real* values;
    const int* indices;
    const i64* starts;
    const real* norms;
    const double* factors;
    const i64* chosen;
    i64 count, total, width;
    __device__ i64 row(i64 at) const { return chosen ? chosen[at] : at; }
};

// One of `Lists`.
struct Span {
    i64 start, stop;
    __device__ i64 size() const { return stop - start; }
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

// A weight, or a sum of weighted kernel values.
#if FLOAT_PAIRS
// On a GeForce one float64 operation takes as long as 64 in float32, so the number is held as the
// sum of two floats, the second of which collects what rounding took from the first.
struct Wide {
    float high, low;
    __device__ static Wide of(double x) { return {(float)x, (float)(x - (float)x)}; }
    __device__ double value() const { return (double)high + low; }
    __device__ void add(Wide other) {
        const float sum = high + other.high, taken = sum - high;
        low += (high - (sum - taken)) + (other.high - taken) + other.low;
        high = sum;
    }
    __device__ void add_product(float x, Wide weight) {
        const float product = x * weight.high;
        add({product, fmaf(x, weight.low, fmaf(x, weight.high, -product))});
    }
};
#else
struct Wide {
    double number;
    __device__ static Wide of(double x) { return {x}; }
    __device__ double value() const { return number; }
    __device__ void add(Wide other) { number += other.number; }
    __device__ void add_product(double x, Wide weight) { number = fma(x, weight.number, number); }
};
#endif
