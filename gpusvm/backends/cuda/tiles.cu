// Kernel values, a tile for each block of threads: stored, or summed where they are computed.

// This thread's values of the tile whose corner is (top, first). Beyond the last row, or beyond
// column `stop`, the last one is repeated, so that no load needs a guard.
__device__ inline void evaluate(
    const Side& left, i64 top, const Side& right, i64 first, i64 stop, const Constants& constants,
    real (&values)[ROWS_EACH][COLUMNS_EACH]
) {
    __shared__ Tile tile;
    const int member = threadIdx.x;
    if (member < TILE_ROWS)
        tile.members[member] = left.chosen[least(top + member, left.count - 1)];
    else if (member < TILE_ROWS + TILE_COLUMNS)
        tile.members[member] = right.chosen[least(first + member - TILE_ROWS, stop - 1)];
    __syncthreads();
    Mine mine = {};
    measure(left, right, tile, mine);
    EACH_ROW(i) EACH_COLUMN(j) values[i][j] = kernel_value(
        mine[i][j], left, tile.members[my_row(i)], right, tile.members[TILE_ROWS + my_column(j)],
        constants);
}

extern "C" __global__ void __launch_bounds__(THREADS)
block(Side left, Side right, Constants constants, real* out) {
    const i64 across = (right.count + TILE_COLUMNS - 1) / TILE_COLUMNS;
    const i64 top = blockIdx.x / across * TILE_ROWS, first = blockIdx.x % across * TILE_COLUMNS;
    real values[ROWS_EACH][COLUMNS_EACH];
    evaluate(left, top, right, first, right.count, constants, values);
    EACH_ROW(i) EACH_COLUMN(j) {
        const i64 row = top + my_row(i), column = first + my_column(j);
        if (row < left.count && column < right.count) out[row * right.count + column] = values[i][j];
    }
}

// out[split, row, segment, sum]. A block takes one tile of rows through one split of a segment's
// columns. With no `edges`, all columns are one segment. Float64 is slow on most cards, so a value
// meets it only to be widened and in one multiply-add for each sum.
extern "C" __global__ void __launch_bounds__(THREADS)
times(
    Side left, Side right, Constants constants, const double* weights, i64 sums, const i64* edges,
    i64 segments, i64 splits, double* out
) {
    __shared__ double shares[TILE_ROWS][ACROSS + 1];
    const i64 split = blockIdx.x % splits, segment = blockIdx.x / splits % segments;
    const i64 top = blockIdx.x / splits / segments * TILE_ROWS;
    const i64 start = edges ? edges[segment] : 0, stop = edges ? edges[segment + 1] : right.count;

    // One thread owns each row's sums, which gives their additions a fixed order.
    const i64 row = top + threadIdx.x;
    const bool owner = threadIdx.x < TILE_ROWS && row < left.count;
    const i64 owned = ((split * left.count + row) * segments + segment) * sums;
    for (i64 sum = 0; owner && sum < sums; sum++) out[owned + sum] = 0;

    for (i64 first = start + split * TILE_COLUMNS; first < stop; first += splits * TILE_COLUMNS) {
        real values[ROWS_EACH][COLUMNS_EACH];
        evaluate(left, top, right, first, stop, constants, values);
        for (i64 sum = 0; sum < sums; sum++) {
            double share[ROWS_EACH] = {};
            EACH_COLUMN(j) if (first + my_column(j) < stop) {
                const double weight = weights[sum * right.count + first + my_column(j)];
                EACH_ROW(i) share[i] = fma((double)values[i][j], weight, share[i]);
            }
            EACH_ROW(i) shares[my_row(i)][threadIdx.x % ACROSS] = share[i];
            __syncthreads();
            if (owner) {
                double total = 0;
                for (int k = 0; k < ACROSS; k++) total += shares[threadIdx.x][k];
                out[owned + sum] += total;
            }
            __syncthreads();
        }
    }
}
