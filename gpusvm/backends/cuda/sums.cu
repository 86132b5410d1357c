// The primitives that involve no kernel formula. Every sum has a fixed order. Where a kernel takes
// lists, each has `blocks_each` blocks of threads, as the longest needs.

// See Backend.pick. `places` may be null.
extern "C" __global__ void pick(
    const real* matrix, i64 width, const i64* places, const i64* rows, const Span* row_spans,
    const i64* columns, const Span* column_spans, i64 blocks_each, const Address* outs
) {
    const i64 list = blockIdx.x / blocks_each, at = blockIdx.x % blocks_each * THREADS + threadIdx.x;
    const Span down = row_spans[list], across = column_spans[list];
    if (at >= down.size() * across.size()) return;
    i64 row = rows[down.start + at / across.size()];
    i64 column = columns[across.start + at % across.size()];
    if (places) row = places[row], column = places[column];
    ((real*)outs[list])[at] = matrix[row * width + column];
}

// Backend.stored_products, as out[split, row]. A split takes every `splits`-th batch of slots.
// `scales` has for each list a power of two that brings its weights into the range of a float.
extern "C" __global__ void add_rows(
    const Address* matrices, const i64* widths, const i64* rows, const Span* row_spans, i64 count,
    const i64* slots, const Span* slot_spans, const double* weights, const double* scales,
    i64 blocks_each, i64 splits, double* out
) {
    __shared__ Wide batch_weights[BATCH];
    __shared__ i64 offsets[BATCH];
    const i64 split = blockIdx.x % splits, list = blockIdx.x / splits / blocks_each;
    const Span down = row_spans[list], across = slot_spans[list];
    const i64 top = down.start + blockIdx.x / splits % blocks_each * THREADS, at = top + threadIdx.x;
    if (top >= down.stop) return;
    const real* column = (const real*)matrices[list] + rows[least(at, down.stop - 1)];
    const double scale = scales[list];
    double total = 0;
    for (i64 first = across.start + split * BATCH; first < across.stop; first += splits * BATCH) {
        const int size = least(BATCH, across.stop - first);
        if ((int)threadIdx.x < size) {
            batch_weights[threadIdx.x] = Wide::of(weights[first + threadIdx.x] * scale);
            offsets[threadIdx.x] = slots[first + threadIdx.x] * widths[list];
        }
        __syncthreads();
        Wide sum = {};
#pragma unroll 8
        for (int j = 0; j < size; j++) sum.add_product(column[offsets[j]], batch_weights[j]);
        total += sum.value();
        __syncthreads();
    }
    if (at < down.stop) out[split * count + at] = total / scale;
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

// parts[list, 0] = the sum of weight * row over a list. Each block adds its share of the rows into
// its own part, and the last to finish, as counted in `finished`, adds up the parts.
extern "C" __global__ void combine(
    Side side, const Span* spans, const double* weights, i64 blocks_each, unsigned* finished,
    double* parts
) {
    __shared__ bool last;
    const i64 list = blockIdx.x / blocks_each;
    double* part = parts + blockIdx.x * side.width;
    for (i64 feature = threadIdx.x; feature < side.width; feature += THREADS) part[feature] = 0;
    for (i64 j = spans[list].start + blockIdx.x % blocks_each; j < spans[list].stop; j += blocks_each) {
        __syncthreads();  // A row names no feature twice, so threads collide only between rows.
        const Entries row(side, side.row(j));
        for (i64 at = row.start + threadIdx.x; at < row.stop; at += THREADS)
            part[row.feature(at)] = fma((double)side.values[at], weights[j], part[row.feature(at)]);
    }
    __threadfence();
    __syncthreads();
    if (!threadIdx.x) last = atomicAdd(finished + list, 1u) == blocks_each - 1;
    __syncthreads();
    if (!last) return;
    __threadfence();
    volatile double* all = parts + list * blocks_each * side.width;
    for (i64 feature = threadIdx.x; feature < side.width; feature += THREADS) {
        double total = 0;
        for (i64 each = 0; each < blocks_each; each++) total += all[each * side.width + feature];
        all[feature] = total;
    }
}

// A team of neighbouring threads reads each row. The first of them gets the sum of their shares.
__device__ inline double team_sum(double share) {
    __shared__ double shares[THREADS];
    shares[threadIdx.x] = share;
    __syncthreads();
    for (int k = 1; k < TEAM && threadIdx.x % TEAM == 0; k++) share += shares[threadIdx.x + k];
    return share;
}

// out = each row's dot product with its list's direction. The directions lie `stride` apart.
extern "C" __global__ void project(
    Side side, const Span* spans, i64 blocks_each, const double* directions, i64 stride, double* out
) {
    const i64 list = blockIdx.x / blocks_each;
    const i64 i = spans[list].start + (blockIdx.x % blocks_each * THREADS + threadIdx.x) / TEAM;
    const bool present = i < spans[list].stop;
    const double* direction = directions + list * stride;
    double share = 0;
    if (present) {
        const Entries row(side, side.row(i));
        for (i64 at = row.start + threadIdx.x % TEAM; at < row.stop; at += TEAM)
            share = fma((double)side.values[at], direction[row.feature(at)], share);
    }
    share = team_sum(share);
    if (present && threadIdx.x % TEAM == 0) out[i] = share;
}

// out = X - centre, and the squared norms of its rows in both types. `centre` and `out` may be null.
extern "C" __global__ void lay_out(
    const given* X, i64 count, i64 width, const double* centre, real* out, real* norms,
    double* wide_norms
) {
    const i64 row = thread_number() / TEAM;
    double share = 0;
    for (i64 feature = threadIdx.x % TEAM; row < count && feature < width; feature += TEAM) {
        const real value = (double)X[row * width + feature] - (centre ? centre[feature] : 0);
        if (out) out[row * width + feature] = value;
        share = fma((double)value, (double)value, share);
    }
    share = team_sum(share);
    if (row < count && threadIdx.x % TEAM == 0) norms[row] = wide_norms[row] = share;
}
