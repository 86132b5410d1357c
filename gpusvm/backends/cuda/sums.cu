// The primitives that involve no kernel formula. Every sum has a fixed order: no atomics.

// With no `starts`, the rows lie end to end in `out`.
extern "C" __global__ void pick(
    const real* matrix, i64 width, const i64* rows, const i64* columns, i64 count, i64 size,
    const i64* starts, real* out
) {
    const i64 at = thread_number();
    if (at >= size) return;
    const i64 row = at / count, column = at % count;
    out[starts ? starts[row] + column : at] = matrix[rows[row] * width + columns[column]];
}

extern "C" __global__ void add_rows(
    const real* matrix, i64 width, const i64* slots, const double* weights, i64 count,
    const i64* positions, i64 size, double* out
) {
    const i64 at = thread_number();
    if (at >= size) return;
    const real* column = matrix + positions[at];
    double total = out[at];
#pragma unroll 8
    for (i64 j = 0; j < count; j++) total = fma((double)column[slots[j] * width], weights[j], total);
    out[at] = total;
}

// out = the sum of the `count` rows of `parts`.
extern "C" __global__ void add_up(const double* parts, i64 count, i64 size, double* out) {
    const i64 at = thread_number();
    if (at >= size) return;
    double total = 0;
#pragma unroll 8
    for (i64 part = 0; part < count; part++) total += parts[part * size + at];
    out[at] = total;
}

// Where a row's entries lie in `values`, dense or sparse.
struct Entries {
    i64 start, stop;
    const int* indices;
    __device__ Entries(const Side& side, i64 row)
        : start(side.starts ? side.starts[row] : row * side.width),
          stop(side.starts ? side.starts[row + 1] : start + side.width),
          indices(side.starts ? side.indices : nullptr) {}
    __device__ i64 feature(i64 at) const { return indices ? indices[at] : at - start; }
};

// parts[block] += the sum of weight * row, over this block's share of the rows. A row names no
// feature twice, so threads collide only between rows, and a barrier keeps those apart.
extern "C" __global__ void combine(Side side, const double* weights, double* parts) {
    double* part = parts + blockIdx.x * side.width;
    for (i64 j = blockIdx.x; j < side.count; j += gridDim.x) {
        const Entries row(side, side.chosen[j]);
        for (i64 at = row.start + threadIdx.x; at < row.stop; at += THREADS)
            part[row.feature(at)] = fma((double)side.values[at], weights[j], part[row.feature(at)]);
        __syncthreads();
    }
}

// A team of neighbouring threads reads each row. This stores the sum of their shares.
__device__ inline void store_team_sum(double share, i64 row, i64 count, double* out) {
    __shared__ double shares[THREADS];
    shares[threadIdx.x] = share;
    __syncthreads();
    if (threadIdx.x % TEAM || row >= count) return;
    for (int k = 1; k < TEAM; k++) share += shares[threadIdx.x + k];
    out[row] = share;
}

extern "C" __global__ void project(Side side, const double* direction, double* out) {
    const i64 i = thread_number() / TEAM;
    double share = 0;
    if (i < side.count) {
        const Entries row(side, side.chosen[i]);
        for (i64 at = row.start + threadIdx.x % TEAM; at < row.stop; at += TEAM)
            share = fma((double)side.values[at], direction[row.feature(at)], share);
    }
    store_team_sum(share, i, side.count, out);
}

// out = X - centre, and the squared norms of its rows. `centre` and `out` may be null.
extern "C" __global__ void lay_out(
    const given* X, i64 count, i64 width, const double* centre, real* out, double* norms
) {
    const i64 row = thread_number() / TEAM;
    double share = 0;
    for (i64 feature = threadIdx.x % TEAM; row < count && feature < width; feature += TEAM) {
        const real value = (double)X[row * width + feature] - (centre ? centre[feature] : 0);
        if (out) out[row * width + feature] = value;
        share = fma((double)value, (double)value, share);
    }
    store_team_sum(share, row, count, norms);
}
