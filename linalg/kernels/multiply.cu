// C = (A x I) B, in two stages: one counts each row's columns, one (NUMERIC) sums its values.
//
// A team takes a row and keeps its columns in a hash table. It walks along A's row, and spreads
// each row of B over its lanes. Those lanes hit distinct columns, so values need no atomics and
// are added in A's order: the bits do not depend on the scheduling. The tables are in shared
// memory, or (SPILLED) in a workspace for rows that are too long for it.
//
// Here a team may be a whole group.

#if SPILLED
#define SPACE GLOBAL
#else
#define SPACE LOCAL
#endif
#define EMPTY (~0u)
// The counting stage takes a table for full after this many probes.
#define PROBES 32
// The terms that a lane fetches at once, from as many rows of B. Only their additions keep an order.
#define BATCH 4
#define FOR_BATCH(k) _Pragma("unroll") for (u32 k = 0; k < BATCH; k++)

// Teams that synchronize together must take the same number of steps. In CUDA those are a warp's,
// which vote. In OpenCL they are a group's, which first find their longest row.
#ifdef __OPENCL_VERSION__
#define any_has(step) ((step) < longest)
#define sync_row() sync_group()
#else
#define any_has(step) any_team((step) < length)
#define sync_row() (lanes > 32 ? sync_group() : sync_team())
#endif

FUNCTION u32 hash(u32 column, u32 bits) { return (column * 0x9e3779b1u) >> (32 - bits); }

// The sum in a column, once the table no longer changes.
FUNCTION double sum_in(SPACE const u32* keys, SPACE const double* sums, u32 bits, u32 column) {
    u32 slot = hash(column, bits);
    while (keys[slot] != column && keys[slot] != EMPTY) slot = (slot + 1) & ((1u << bits) - 1);
    return keys[slot] == column ? sums[slot] : 0;
}

// A launch is one `pass` of a stage. The first takes all rows, and each leaves those that do not fit its tables in
// the list `left`, whose length is `tallies[pass]`. The next has that list as `todo`.
//
// A row fits the numeric stage if it has up to `limit` columns. The counting stage gives one that does not fit the
// count TOO_LONG, or TOO_MANY_STEPS if that of A has more than LONG_ROW entries.
KERNEL multiply(u32 rows, u32 width, CSR(a), CSR(b), u32 shift, u32 bits, u32 limit, u32 team_doubles,
                GLOBAL double* workspace, u32 pass, IN(u32) todo, OUT(u32) left, GLOBAL u32* tallies, OUT(u32) counts,
                IN(u32) c_offsets, OUT(u32) c_columns, OUT(double) c_values, u32 order SIZED_SHARED_PARAMETER(shared)) {
    SIZED_SHARED(shared);
#ifdef __OPENCL_VERSION__
    SHARED u32 group_longest;
#endif
    const u32 lanes = 1 << shift, lane = MEMBER & (lanes - 1), size = 1u << bits, staged = max(lanes, (u32)STAGED);
#if SPILLED
    SPACE double* sums = workspace + (THREAD >> shift) * team_doubles;
#else
    SPACE double* sums = shared + (MEMBER >> shift) * team_doubles;
#endif
    SPACE double* factors = sums + NUMERIC * size;
    SPACE u32* starts = (SPACE u32*)(factors + NUMERIC * staged);
    SPACE u32* ends = starts + staged;
    SPACE u32* found = ends + staged;
    SPACE u32* overflow = found + 1;
    SPACE u32* keys = overflow + 1;
    SPACE u32* list = keys + size;

    const u32 items = pass > 0 ? tallies[pass - 1] : rows;
    for (u64 first = (u64)GROUP * MEMBERS >> shift; first < items; first += THREADS >> shift) {
        const u64 item = first + (MEMBER >> shift);
        const u32 row = item >= items ? 0 : pass > 0 ? todo[item] : item;
        const u32 a_row = width == 1 ? row : row / width, component = row - a_row * width;
        const u32 a_start = a_offsets[a_row], steps = a_offsets[a_row + 1] - a_start;
        const u32 c_start = NUMERIC ? c_offsets[row] : 0, known = NUMERIC ? c_offsets[row + 1] - c_start : 0;
        const bool is_mine = item < items && (NUMERIC ? known <= limit : steps <= LONG_ROW);
        const u32 length = is_mine ? steps : 0;
        for (u32 slot = lane; is_mine && slot < size; slot += lanes) keys[slot] = EMPTY;
        if (lane == 0) *found = *overflow = 0;
#ifdef __OPENCL_VERSION__
        if (MEMBER == 0) group_longest = 0;
        sync_group();
        if (lane == 0) atomic_max(&group_longest, length);
        sync_group();
        const u32 longest = group_longest;
#endif

        u32 inserted = 0;
        bool is_full = false;
        for (u32 next = 0; any_has(next); next += staged) {
            // The team first fetches where the next rows of B are, which shortens each later step.
            for (u32 k = lane; k < staged; k += lanes) {
                u32 start = 0, end = 0;
                if (next + k < length) {
                    const u32 b_row = a_columns[a_start + next + k] * width + component;
                    start = b_offsets[b_row];
                    end = b_offsets[b_row + 1];
                    if (NUMERIC) factors[k] = a_values[a_start + next + k];
                }
                starts[k] = start;
                ends[k] = end;
            }
            sync_row();
            for (u32 step = 0; step < staged && any_has(next + step); step += BATCH) {
                u32 columns[BATCH];
                double values[BATCH];
                FOR_BATCH(k) {
                    const u32 e = starts[step + k] + lane;
                    const bool is_term = e < ends[step + k];
                    columns[k] = is_term ? b_columns[e] : EMPTY;
                    values[k] = NUMERIC && is_term ? b_values[e] : 0;
                }
                FOR_BATCH(k) {
                    u32 column = columns[k];
                    double value = values[k];
                    for (u32 e = starts[step + k] + lane + lanes; column != EMPTY && !is_full; e += lanes) {
                        const bool has_more = e < ends[step + k];
                        const u32 next_column = has_more ? b_columns[e] : EMPTY;
                        const double next_value = NUMERIC && has_more ? b_values[e] : 0;
                        u32 slot = hash(column, bits), key, probes = 0;
                        while ((key = atomic_cmpxchg(keys + slot, EMPTY, column)) != column && key != EMPTY) {
                            slot = (slot + 1) & (size - 1);
                            if (!NUMERIC && (is_full = ++probes == PROBES)) break;
                        }
                        inserted += key == EMPTY;
                        if (NUMERIC) sums[slot] = factors[step + k] * value + (key == EMPTY ? 0 : sums[slot]);
                        column = next_column;
                        value = next_value;
                    }
                    if (NUMERIC) sync_row();
                }
            }
            if (!NUMERIC) sync_row();
        }
        sync_row();

#if NUMERIC
        for (u32 slot = lane; is_mine && order != KNOWN_ORDER && slot < size; slot += lanes) {
            if (keys[slot] == EMPTY) continue;
            const u32 place = atomic_add(found, 1u);
            if (order == SORTED_ORDER) list[place] = keys[slot];
            else c_columns[c_start + place] = keys[slot], c_values[c_start + place] = sums[slot];
        }
        sync_row();
        for (u32 i = lane; is_mine && order != ANY_ORDER && i < known; i += lanes) {
            const u32 column = order == SORTED_ORDER ? list[i] : c_columns[c_start + i];
            u32 place = i;
            if (order == SORTED_ORDER) {
                // An entry's place in a sorted row is the number of smaller columns.
                place = 0;
                _Pragma("unroll 8") for (u32 j = 0; j < known; j++) place += list[j] < column;
                c_columns[c_start + place] = column;
            }
            c_values[c_start + place] = sum_in(keys, sums, bits, column);
        }
        const bool is_left = item < items && !is_mine;
#else
        if (inserted > 0) atomic_add(found, inserted);
        if (is_full) atomic_add(overflow, 1u);
        sync_row();
        const bool is_left = *overflow > 0;
        if (item < items && lane == 0) counts[row] = !is_mine ? TOO_MANY_STEPS : is_left ? TOO_LONG : *found;
#endif
        if (is_left && lane == 0) left[atomic_add(tallies + pass, 1u)] = row;
        sync_row();
    }
}
