// Kernel values, a tile for each block of threads: stored, or summed where they are computed.
// Long work is cut into several launches, so each kernel is told the number of its first block.

// This thread's values of the tile at the start of `rows` and `columns`. Beyond their ends the last
// row or column is repeated, so that no load needs a guard.
__device__ inline void evaluate(
    const Side& left, Span rows, const Side& right, Span columns, const Constants& constants,
    real (&values)[ROWS_EACH][COLUMNS_EACH]
) {
    __shared__ Tile tile;
    const int member = threadIdx.x;
    if (member < TILE_ROWS)
        tile.members[member] = left.row(least(rows.start + member, rows.stop - 1));
    else if (member < TILE_ROWS + TILE_COLUMNS)
        tile.members[member] =
            right.row(least(columns.start + member - TILE_ROWS, columns.stop - 1));
    __syncthreads();
    Mine mine = {};
    measure(left, right, tile, mine);
    EACH_ROW(i) EACH_COLUMN(j) values[i][j] = kernel_value(
        mine[i][j], left, tile.members[my_row(i)], right, tile.members[TILE_ROWS + my_column(j)],
        constants);
}

// See Backend.blocks. Each pair of lists has `tiles_each` blocks of threads, as the largest needs.
extern "C" __global__ void __launch_bounds__(THREADS)
blocks(
    i64 first_block, Side left, const Span* row_spans, Side right, const Span* column_spans,
    Constants constants, i64 tiles_each, const Address* outs
) {
    const i64 number = first_block + blockIdx.x, list = number / tiles_each;
    const Span rows = row_spans[list], columns = column_spans[list];
    const i64 width = columns.size(), across = (width + TILE_COLUMNS - 1) / TILE_COLUMNS;
    if (!width) return;
    const i64 top = number % tiles_each / across * TILE_ROWS;
    const i64 first = number % tiles_each % across * TILE_COLUMNS;
    const bool symmetric = left.values == right.values && left.chosen == right.chosen
        && left.starts == right.starts && rows.start == columns.start && rows.stop == columns.stop;
    if (top >= rows.size() || (symmetric && first < top)) return;

    real values[ROWS_EACH][COLUMNS_EACH];
    evaluate(
        left, {rows.start + top, rows.stop}, right, {columns.start + first, columns.stop},
        constants, values);
    real* out = (real*)outs[list];
    const bool mirrored = symmetric && first >= top + TILE_ROWS;
    EACH_ROW(i) EACH_COLUMN(j) {
        const i64 row = top + my_row(i), column = first + my_column(j);
        if (row >= rows.size() || column >= width) continue;
        out[row * width + column] = values[i][j];
        if (mirrored) out[column * width + row] = values[i][j];
    }
}

// Backend.sums, where `ends` are the segments' edges, as out[split, row, segment, sum]. With
// `row_spans` it is Backend.products, where `ends` are spans, as out[split, row]. A block takes one
// tile of rows through one split of a segment's columns. `scale`, or with `row_spans` each list's
// entry of `scales`, is a power of two that brings the weights into the range of a float.
extern "C" __global__ void __launch_bounds__(THREADS)
weigh(
    i64 first_block, Side left, const Span* row_spans, Side right, const i64* ends, i64 segments,
    Constants constants, const double* weights, i64 sums, double scale, const double* scales,
    i64 splits, double* out
) {
    __shared__ Wide tile_weights[TILE_COLUMNS], shares[TILE_ROWS][ACROSS + 1];
    const i64 number = first_block + blockIdx.x;
    const i64 split = number % splits, segment = number / splits % segments;
    Span rows = row_spans ? row_spans[segment] : Span{0, left.count};
    rows.start += number / splits / segments * TILE_ROWS;
    if (rows.size() <= 0) return;
    const i64* segment_ends = ends + (row_spans ? 2 * segment : segment);
    Span columns = {segment_ends[0] + split * TILE_COLUMNS, segment_ends[1]};

    // One thread owns each row's sums, which gives their additions a fixed order.
    const bool owner = threadIdx.x < least(TILE_ROWS, rows.size());
    const i64 row = split * left.count + rows.start + threadIdx.x;
    const i64 owned = row_spans ? row : (row * segments + segment) * sums;
    for (i64 sum = 0; owner && sum < sums; sum++) out[owned + sum] = 0;

    if (scales) scale = scales[segment];
    const double unscale = 1 / scale;
    for (; columns.size() > 0; columns.start += splits * TILE_COLUMNS) {
        real values[ROWS_EACH][COLUMNS_EACH];
        evaluate(left, rows, right, columns, constants, values);
        for (i64 sum = 0; sum < sums; sum++) {
            if (threadIdx.x < TILE_COLUMNS) {
                const i64 column = columns.start + threadIdx.x;
                const double weight = column < columns.stop ? weights[sum * right.count + column] : 0;
                tile_weights[threadIdx.x] = Wide::of(weight * scale);
            }
            __syncthreads();
            EACH_ROW(i) {
                Wide share = {};
                EACH_COLUMN(j) share.add_product(values[i][j], tile_weights[my_column(j)]);
                shares[my_row(i)][threadIdx.x % ACROSS] = share;
            }
            __syncthreads();
            if (owner) {
                Wide total = {};
                for (int k = 0; k < ACROSS; k++) total.add(shares[threadIdx.x][k]);
                out[owned + sum] = fma(total.value(), unscale, out[owned + sum]);
            }
        }
    }
}
