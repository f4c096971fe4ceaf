// Loops over the rows of a matrix in which a few rows may be far longer than the others.

// How many of the ascending keys from `low` to `high` are below `bound`.
FUNCTION u32 count_below(IN(u32) keys, u32 low, u32 high, u32 bound) {
    const u32 first = low;
    while (low < high) {
        const u32 middle = low + (high - low) / 2;
        if (keys[middle] < bound) low = middle + 1;
        else high = middle;
    }
    return low - first;
}

// FOR_ROWS gives its body the names of TEAM. In CUDA the teams leave out the rows of more than LONG_ROW entries, and
// the whole group then runs the body for each of those. So the body folds with FOLD_ROW, and does not return.
#define FOR_ROWS(row, rows, shift, a) FOR_ROWS_FROM((u64)GROUP * MEMBERS, row, rows, shift, a)
#define WITH_TURN(row, turn)                                                                                   \
    for (u32 row = turn.index, lanes = turn.width, lane = MEMBER & (lanes - 1), is_row = turn.is_taken, once = 1; \
         once; once = 0)

// A thread's row, and how many threads share it.
typedef struct {
    u32 index, width;
    bool is_taken, is_left;
} Turn;

#ifdef __OPENCL_VERSION__

FUNCTION Turn only_turn(u64 first_thread, u32 rows, u32 shift) {
    const u64 item = (first_thread + MEMBER) >> shift;
    const Turn turn = {item < rows ? item : 0, 1 << shift, item < rows, false};
    return turn;
}

#define FOR_ROWS_FROM(first_thread, row, rows, shift, a) \
    for (Turn turn = only_turn(first_thread, rows, shift); turn.width; turn.width = 0) WITH_TURN(row, turn)
#define FOLD_ROW FOLD_TEAM
#define sync_row() (void)0

#else

FUNCTION Turn first_turn(u64 first_thread, u32 rows, u32 shift, IN(u32) offsets) {
    const u64 item = (first_thread + MEMBER) >> shift;
    const bool is_long = item < rows && offsets[item + 1] - offsets[item] > LONG_ROW;
    return {item < rows ? (u32)item : 0, 1u << shift, item < rows && !is_long, is_long};
}

FUNCTION Turn next_turn(Turn last, u64 first_thread, u32 rows, u32 shift, IN(u32) offsets) {
    const bool was_team = last.width < GROUP_SIZE;
    if (was_team && !__syncthreads_or(last.is_left)) return {0, 0, false, false};
    const u32 end = min((u64)rows, (first_thread + GROUP_SIZE) >> shift);
    for (u32 row = was_team ? first_thread >> shift : last.index + 1; row < end; row++)
        if (offsets[row + 1] - offsets[row] > LONG_ROW) return {row, GROUP_SIZE, true, false};
    return {0, 0, false, false};
}

#define FOR_ROWS_FROM(first_thread, row, rows, shift, a)                            \
    for (Turn turn = first_turn(first_thread, rows, shift, a##_offsets); turn.width; \
         turn = next_turn(turn, first_thread, rows, shift, a##_offsets))            \
    WITH_TURN(row, turn)

#define sync_row() (lanes > 32 ? sync_group() : sync_team())
#define FOLD_ROW(value, combine)                                                              \
    do {                                                                                      \
        for (u32 reach = 1; reach < min(lanes, 32u); reach *= 2)                              \
            value = combine(value, __shfl_xor_sync(~0u, value, reach));                       \
        if (lanes <= 32) break;                                                               \
        SHARED decltype(+value) of_warps[GROUP_SIZE / 32];                                    \
        sync_group();                                                                         \
        if (lane % 32 == 0) of_warps[lane / 32] = value;                                      \
        sync_group();                                                                         \
        value = of_warps[0];                                                                  \
        for (u32 warp = 1; warp < GROUP_SIZE / 32; warp++) value = combine(value, of_warps[warp]); \
    } while (0)

#endif

