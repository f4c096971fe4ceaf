// C = (A x I) B, in one pass over the terms.
//
// A team takes a row and sums it in a hash table. It walks along A's row, and spreads each row of B over its lanes, in
// as many steps as that takes. The lanes of a step hit distinct columns, so values need no atomics and are added in A's
// order: the bits do not depend on the scheduling. The tables are in shared memory, or (SPILLED) in a workspace for
// rows that are too long for it. A finished row takes the next free places of the result.
//
// A team may be WIDE: a whole group of several warps.

#if SPILLED
#define SPACE GLOBAL
#else
#define SPACE LOCAL
#endif
#define EMPTY (~0u)
#define LEAP 256

// Teams that synchronize together take the same number of steps. In CUDA those are a warp's, and in OpenCL a group's.
#ifdef __OPENCL_VERSION__
FUNCTION bool any_in_group(bool has_work, LOCAL volatile u32* busy_until, u32 step) {
    if (has_work) *busy_until = step + 1;
    sync_group();
    return *busy_until > step;
}
#define end_step(has_work) any_in_group(has_work, &busy_until, step++)
#else
#define end_step(has_work) (WIDE ? __syncthreads_or(has_work) : (sync_team(), any_team(has_work)))
#endif

// `found` counts the columns. The table has room for one more.
FUNCTION void add_term(SPACE u32* keys, SPACE double* sums, u32 size, SPACE u32* found, u32 column, double term) {
    u32 slot = mul_hi(column * 0x9e3779b1u, size), key;
    _Pragma("unroll 1") while ((key = atomic_cmpxchg(keys + slot, EMPTY, column)) != column && key != EMPTY)
        slot = min(slot + 1, slot + 1 - size);
    if (key == EMPTY) atomic_add(found, 1u);
    sums[slot] = key == EMPTY ? term : sums[slot] + term;
}

// An item is a row, or in a sample one of every `stride` rows. Row j of B lies from `b_offsets[b_step * j]` to the next
// of those, and `c_bounds` is such an array with a step of 2.
//
// A launch is one `pass`. The first takes all items, and each leaves those with more than `limit` columns in the list
// `left`, whose length is `tallies[pass + 1]`. The next has that list as `todo`. Such an item gets the count TOO_LONG,
// or TOO_MANY_STEPS if its row of A has more than LONG_ROW entries. `tallies[0]` counts the places that are taken, and
// those from `room` on are not written.
KERNEL multiply(u32 items, u32 stride, u32 width, CSR(a), CSR(b), u32 b_step, u32 shift, u32 size, u32 limit,
                u32 group_doubles, GLOBAL double* workspace, u32 pass, IN(u32) todo, OUT(u32) left, GLOBAL u32* tallies,
                u32 room, OUT(u32) counts LENGTH(items), OUT(u32) c_bounds LENGTH(2 * items),
                OUT(u32) c_columns LENGTH(room), OUT(double) c_values LENGTH(room) SIZED_SHARED_PARAMETER(shared)) {
    SIZED_SHARED(shared);
    SHARED u32 group_entries, group_start, busy_until;
    const u32 lanes = 1 << shift, lane = MEMBER & (lanes - 1), team = MEMBER >> shift, teams = MEMBERS >> shift;
#if SPILLED
    SPACE double* all_sums = workspace + (u64)GROUP * group_doubles;
#else
    SPACE double* all_sums = shared;
#endif
    SPACE u32* all_keys = (SPACE u32*)(all_sums + teams * size);
    SPACE double* sums = all_sums + team * size;
    SPACE u32 *keys = all_keys + team * size, *found = all_keys + teams * size + team;
    u32 step = 0;
    if (MEMBER == 0) busy_until = 0;

    if (pass > 0) items = tallies[pass];
    for (u64 first = (u64)GROUP * teams; first < items; first += (u64)GROUPS * teams) {
        const bool is_item = first + team < items;
        const u32 item = !is_item ? 0 : pass > 0 ? todo[first + team] : first + team;
        const u32 row = stride == 1 ? item : item * stride + scramble(item) % stride;
        const u32 a_row = width == 1 ? row : row / width, component = row - a_row * width;
        u32 next = a_offsets[a_row];
        const bool is_mine = is_item && a_offsets[a_row + 1] - next <= LONG_ROW;
        const u32 a_end = is_mine ? a_offsets[a_row + 1] : next;

        // The team is at `e` in a row of B that ends at `end`. Each load is made a step before its use.
#define BOUNDS_OF(column) (b_offsets + ((column) * width + component) * b_step)
        u32 e = 0, end = 0, next_start = 0, next_end = 0, later = next + 1 < a_end ? a_columns[next + 1] : 0;
        if (next < a_end) next_start = BOUNDS_OF(a_columns[next])[0], next_end = BOUNDS_OF(a_columns[next])[1];
        for (u32 slot = lane; slot < size; slot += lanes) keys[slot] = EMPTY;
        if (lane == 0) *found = 0;
        if (MEMBER == 0) group_entries = 0;
        sync_group();

        u32 column = EMPTY;
        double factor = 0, term = 0;
        bool has_work;
        do {
            if (e >= end && next < a_end) {
                e = next_start, end = next_end, factor = a_values[next++];
                next_start = BOUNDS_OF(later)[0], next_end = BOUNDS_OF(later)[1];
                if (next + 1 < a_end) later = a_columns[next + 1];
            }
            const bool fits = *found <= limit, has_term = e + lane < end;
            const u32 next_column = has_term ? b_columns[e + lane] : EMPTY;
            const double value = has_term ? b_values[e + lane] : 0;
            if (fits && column != EMPTY) add_term(keys, sums, size, found, column, term);
            has_work = fits && (e < end || next < a_end);
            column = next_column, term = factor * value, e = min(e + lanes, end);
        } while (end_step(has_work));

        const bool fits = *found <= limit;
        const u32 length = fits ? *found : 0;
        const u32 offset = lane == 0 ? atomic_add(&group_entries, length) : 0;
        sync_group();
        if (MEMBER == 0) group_start = atomic_add(tallies, group_entries);
        if (lane == 0) *found = offset;
        sync_group();
        if (is_item && lane == 0) {
            counts[item] = !is_mine ? TOO_MANY_STEPS : fits ? length : TOO_LONG;
            c_bounds[2 * (u64)item] = group_start + offset, c_bounds[2 * (u64)item + 1] = group_start + offset + length;
            if (!fits) left[atomic_add(tallies + pass + 1, 1u)] = item;
        }
        const u32 start = group_start, slots = fits && (u64)start + group_entries <= room ? size : 0;
        // In the table's order, the first columns of a long row would all crowd into the start of the next product's
        // table, and take quadratic time. A power of two leaps through all slots, as their number is odd.
        const u32 leap = pass > 0 ? lanes * LEAP % size : lanes, first_slot = pass > 0 ? lane * LEAP % size : lane;
        for (u32 k = lane, slot = first_slot; k < slots; k += lanes, slot = min(slot + leap, slot + leap - size)) {
            if (keys[slot] == EMPTY) continue;
            const u32 place = start + atomic_add(found, 1u);
            c_columns[place] = keys[slot], c_values[place] = sums[slot];
        }
        sync_group();
    }
}
