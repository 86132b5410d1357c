// The measures (dot product, distances) of one tile of pairs, summed in registers.
//
// There are three ways through the features. Each adds a pair's terms in the order of the
// features, and a term of zero changes no bit, so all three give the same bits, and so does
// exchanging the two rows.

constexpr int ACROSS = 16, DOWN = THREADS / ACROSS;  // How a block's threads cover its tile.
constexpr int ROWS_EACH = TILE_ROWS / DOWN, COLUMNS_EACH = TILE_COLUMNS / ACROSS;

#define EACH_ROW(i) _Pragma("unroll") for (int i = 0; i < ROWS_EACH; i++)
#define EACH_COLUMN(j) _Pragma("unroll") for (int j = 0; j < COLUMNS_EACH; j++)

// The tile's rows and then its columns, as rows of their sides' data.
struct Tile { i64 members[TILE_ROWS + TILE_COLUMNS]; };
typedef Measures Mine[ROWS_EACH][COLUMNS_EACH];

__device__ inline int my_row(int i) { return threadIdx.x / ACROSS * ROWS_EACH + i; }
__device__ inline int my_column(int j) { return threadIdx.x % ACROSS * COLUMNS_EACH + j; }

#if WALK == SLABS
// Features pass through shared memory a slab at a time, and each value read serves several pairs.
constexpr int DEPTH = 16;
// The padding spreads a row's features over the banks, and keeps 16-byte loads aligned.
typedef real Slab[DEPTH][TILE_ROWS + TILE_COLUMNS + 4];

__device__ inline void measure(const Side& left, const Side& right, const Tile& tile, Mine& mine) {
    __shared__ __align__(16) Slab slab;
#if SPARSE
    // A thread walks along one member's entries, and spreads them out among zeros.
    const int member = threadIdx.x;
    const bool loads = member < TILE_ROWS + TILE_COLUMNS, is_row = member < TILE_ROWS;
    const i64* starts = is_row ? left.starts : right.starts;
    const int* indices = is_row ? left.indices : right.indices;
    const real* values = is_row ? left.values : right.values;
    i64 at = loads ? starts[tile.members[member]] : 0;
    const i64 end = loads ? starts[tile.members[member] + 1] : 0;
#endif
    for (i64 first = 0; first < left.width; first += DEPTH) {
        const int depth = least(DEPTH, left.width - first);
#if SPARSE
        if (loads) {
            for (int k = 0; k < depth; k++) slab[k][member] = 0;
            for (; at < end && indices[at] < first + depth; at++)
                slab[indices[at] - first][member] = values[at];
        }
#else
        const int feature = threadIdx.x % DEPTH;
        if (feature < depth) {
#pragma unroll
            for (int pass = 0; pass < TILE_ROWS + TILE_COLUMNS; pass += THREADS / DEPTH) {
                const int member = pass + threadIdx.x / DEPTH;
                const real* values = pass < TILE_ROWS ? left.values : right.values;
                slab[feature][member] = values[tile.members[member] * left.width + first + feature];
            }
        }
#endif
        __syncthreads();
#pragma unroll 4
        for (int k = 0; k < depth; k++) {
            real x[ROWS_EACH], z[COLUMNS_EACH];
            EACH_ROW(i) x[i] = slab[k][my_row(i)];
            EACH_COLUMN(j) z[j] = slab[k][TILE_ROWS + my_column(j)];
            EACH_ROW(i) EACH_COLUMN(j) add_term(mine[i][j], x[i], z[j]);
        }
        __syncthreads();
    }
}

#elif WALK == LOOKUP
// For the dot product of wide sparse rows, where only shared features count. A table of hashed
// features has a bit for each column that may hold one, which spares most searches.
constexpr int BUCKETS = 2039, WORDS = TILE_COLUMNS / 32;  // A prime, so that no stride collides.

__device__ inline real entry(const Side& side, i64 row, int feature) {
    i64 low = side.starts[row], high = side.starts[row + 1] - 1;
    while (low < high) {
        const i64 middle = (low + high) / 2;
        if (side.indices[middle] < feature) low = middle + 1; else high = middle;
    }
    return side.indices[low] == feature ? side.values[low] : 0;
}

__device__ inline void measure(const Side& left, const Side& right, const Tile& tile, Mine& mine) {
    __shared__ unsigned holders[BUCKETS * WORDS];
    for (int at = threadIdx.x; at < BUCKETS * WORDS; at += THREADS) holders[at] = 0;
    __syncthreads();
    const int column = threadIdx.x % TILE_COLUMNS;
    const i64* span = right.starts + tile.members[TILE_ROWS + column];
    for (i64 at = span[0] + threadIdx.x / TILE_COLUMNS; at < span[1]; at += THREADS / TILE_COLUMNS)
        atomicOr(&holders[right.indices[at] % BUCKETS * WORDS + column / 32], 1u << column % 32);
    __syncthreads();
    EACH_ROW(i) {
        span = left.starts + tile.members[my_row(i)];
        for (i64 at = span[0], end = span[1]; at < end; at++) {
            const int feature = left.indices[at], first = my_column(0);
            const unsigned held = holders[feature % BUCKETS * WORDS + first / 32] >> first % 32;
            EACH_COLUMN(j) if (held >> j & 1) {
                const real z = entry(right, tile.members[TILE_ROWS + first + j], feature);
                add_term(mine[i][j], left.values[at], z);
            }
        }
    }
}

#else
// For differences of wide sparse rows, where the features of either row count.
__device__ __noinline__ Measures merge(Side left, i64 row, Side right, i64 column) {
    constexpr int PAST_THE_END = 0x7fffffff;
    Measures measures = {};
    i64 a = left.starts[row], b = right.starts[column];
    const i64 a_end = left.starts[row + 1], b_end = right.starts[column + 1];
    while (a < a_end || b < b_end) {
        const int f = a < a_end ? left.indices[a] : PAST_THE_END;
        const int g = b < b_end ? right.indices[b] : PAST_THE_END;
        add_term(measures, f <= g ? left.values[a++] : 0, g <= f ? right.values[b++] : 0);
    }
    return measures;
}

__device__ inline void measure(const Side& left, const Side& right, const Tile& tile, Mine& mine) {
    EACH_ROW(i) EACH_COLUMN(j) mine[i][j] =
        merge(left, tile.members[my_row(i)], right, tile.members[TILE_ROWS + my_column(j)]);
}
#endif
