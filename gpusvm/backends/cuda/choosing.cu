// Backend.choose, in two launches. gpusvm/backends/choosing.py explains its terms. Each group has
// `blocks_each` blocks of threads, as the largest needs.

struct Group {
    i64 start, stop, first_slot, end_slot, wanted, first_vacancy, buckets, first_bucket, stride, phase;
};

// A bucket's worst violator: the smaller the key, the worse. Ties go to the earlier `index`.
struct Candidate {
    i64 key, index;
    __device__ bool beats(Candidate other) const {
        return key < other.key || (key == other.key && index < other.index);
    }
};
constexpr i64 NO_KEY = 0x7ff0000000000000;  // That of infinity.

// An integer that sorts as the number does, since a GeForce compares float64 slowly.
__device__ inline i64 key_of(double number) {
    const i64 bits = __double_as_longlong(number);
    return number != number ? NO_KEY : bits < 0 ? bits ^ 0x7fffffffffffffff : bits;
}

__device__ inline double pseudo_random(i64 index) {
    return (unsigned)index * 2654435769u * 0x1p-32;
}

// Applies the update, and finds candidates[bucket, side]: side 0 can rise, and side 1 can fall.
// A block owns BUCKETS_EACH buckets, and only it touches their variables.
extern "C" __global__ void fill_buckets(
    const Group* groups, i64 blocks_each, const double* product, i64 parts, i64 part_size,
    const i64* entries, const i64* moved, const i64* moved_edges, const int* new_status,
    const double* slopes, const i64* kept_slots, double tie_break, double* errors, int* status,
    Candidate* candidates
) {
    constexpr int SHARERS = THREADS / BUCKETS_EACH;
    __shared__ Candidate found[2][SHARERS][BUCKETS_EACH];
    const i64 number = blockIdx.x / blocks_each, block = blockIdx.x % blocks_each;
    const Group group = groups[number];
    if (block * BUCKETS_EACH >= group.buckets) return;
    const auto owns = [&](i64 position) {
        return (position - group.start) % group.buckets / BUCKETS_EACH == block;
    };
    for (i64 at = moved_edges[number] + threadIdx.x; at < moved_edges[number + 1]; at += THREADS)
        if (owns(moved[at])) {
            status[moved[at]] = new_status[at];
            if (slopes) errors[moved[at]] += slopes[at];
        }
    __syncthreads();
    for (i64 at = group.first_slot + threadIdx.x; kept_slots && at < group.end_slot; at += THREADS)
        if (kept_slots[at] >= 0 && owns(kept_slots[at])) status[kept_slots[at]] |= KEPT;
    __syncthreads();

    const int lane = threadIdx.x % BUCKETS_EACH, sharer = threadIdx.x / BUCKETS_EACH;
    const i64 bucket = block * BUCKETS_EACH + lane;
    const i64 stop = bucket < group.buckets ? group.stop : 0, step = SHARERS * group.buckets;
    Candidate riser = {NO_KEY, EMPTY}, faller = riser;
    for (i64 at = group.start + sharer * group.buckets + bucket; at < stop; at += step) {
        const i64 entry = entries ? entries[at] : at;
        double error = errors[at];
        for (i64 part = 0; part < parts; part++) error += product[part * part_size + entry];
        errors[at] = error;
        const double tie = tie_break * pseudo_random(at - group.start);
        const Candidate up = {key_of(error + tie), at}, down = {key_of(tie - error), at};
        if ((status[at] & (CAN_RISE | KEPT)) == CAN_RISE && up.beats(riser)) riser = up;
        if ((status[at] & (CAN_FALL | KEPT)) == CAN_FALL && down.beats(faller)) faller = down;
    }
    found[0][sharer][lane] = riser, found[1][sharer][lane] = faller;
    __syncthreads();
    const int side = sharer;
    if (side >= 2 || bucket >= group.buckets) return;
    Candidate best = found[side][0][lane];
    for (int k = 1; k < SHARERS; k++)
        if (found[side][k][lane].beats(best)) best = found[side][k][lane];
    candidates[2 * (group.first_bucket + bucket) + side] = best;
}

// Writes the `Choice`. A candidate's rank is the number of those that beat it, and names its slot.
// Even blocks rank the risers and write the kept slots; odd ones rank the fallers.
extern "C" __global__ void fill_slots(
    const Group* groups, i64 blocks_each, const Candidate* candidates, const i64* slots,
    i64 slot_count, const i64* vacancies, const double* errors, const i64* rows, i64 variables,
    int* status, i64* out_positions, double* out_errors, i64* out_rows
) {
    __shared__ Candidate shared[THREADS];
    const Group group = groups[blockIdx.x / 2 / blocks_each];
    const i64 side = blockIdx.x % 2, first = blockIdx.x / 2 % blocks_each * THREADS;
    const auto fill = [&](i64 slot, i64 position) {
        const i64 source = position == EMPTY ? least(group.start, variables - 1) : position;
        out_positions[slot] = position, out_errors[slot] = errors[source];
        return out_rows[slot] = rows[source];
    };
    const i64 slot = group.first_slot + first + threadIdx.x;
    if (!side && slot < group.end_slot && slots[slot] != VACANT) {
        fill(slot, slots[slot]);
        if (slots[slot] >= 0) status[slots[slot]] &= ~KEPT;
    }

    const i64 ranked = group.wanted ? group.buckets / group.stride : 0;
    if (first >= ranked) return;
    const Candidate* buckets = candidates + 2 * group.first_bucket + side;
    const auto in_bucket = [&](i64 bucket) { return Candidate{buckets[2 * bucket].key, bucket}; };
    const auto entrant = [&](i64 at) { return in_bucket(group.phase + at * group.stride); };
    const auto award = [&](i64 rank, Candidate winner) {
        const i64 vacancy = group.first_vacancy + side * group.wanted + rank;
        out_rows[slot_count + vacancy] = fill(vacancies[vacancy], buckets[2 * winner.index].index);
    };

    const Candidate mine = entrant(least(first + threadIdx.x, ranked - 1));
    i64 rank = group.stride > 1;
    for (i64 from = 0; from < ranked; from += THREADS) {
        shared[threadIdx.x] = entrant(least(from + threadIdx.x, ranked - 1));
        __syncthreads();
        const int size = least(THREADS, ranked - from);
        int ahead = 0;
        for (int k = 0; k < size && rank < group.wanted; k++) ahead += shared[k].beats(mine);
        rank += ahead;
        __syncthreads();
    }
    if (first + threadIdx.x < ranked && rank < group.wanted) award(rank, mine);

    if (first || group.stride == 1) return;
    Candidate best = in_bucket(0);  // The first rank was left for the best of all buckets.
    for (i64 bucket = threadIdx.x; bucket < group.buckets; bucket += THREADS)
        if (in_bucket(bucket).beats(best)) best = in_bucket(bucket);
    shared[threadIdx.x] = best;
    __syncthreads();
    if (threadIdx.x) return;
    for (int k = 1; k < THREADS; k++)
        if (shared[k].beats(best)) best = shared[k];
    award(0, best);
}
