// C = (A x I) B, in two passes: one counts each row's columns, one (NUMERIC) sums its values.
//
// A team takes a row and keeps its columns in a hash table. It walks along A's row, and spreads
// each row of B over its lanes. Those lanes hit distinct columns, so values need no atomics and
// are added in A's order: the bits do not depend on the scheduling. The tables are in shared
// memory, or (SPILLED) in a workspace for rows that are too long for it.
//
// If C's pattern is KNOWN, the numeric pass alone is needed, and its table is filled beforehand.

#if SPILLED
#define SPACE GLOBAL
#else
#define SPACE LOCAL
#endif
#define EMPTY (~0u)
// The counting pass takes a table for full after this many probes.
#define PROBES 32
#define BATCH 4
#define FOR_BATCH(k) _Pragma("unroll") for (u32 k = 0; k < BATCH; k++)
#define FETCH(column, value, e, end) column = (e) < (end) ? b_columns[e] : EMPTY, value = (e) < (end) ? b_values[e] : 0

// Teams that synchronize together must take the same number of steps. In CUDA those are a warp's,
// which vote. In OpenCL they are a group's, which first find their longest row.
#ifdef __OPENCL_VERSION__
#define any_has(step) ((step) < longest)
#else
#define any_has(step) any_team((step) < length)
#endif

FUNCTION u32 hash(u32 column, u32 bits) { return (column * 0x9e3779b1u) >> (32 - bits); }

// The slot of a column, in a table that does not change.
FUNCTION u32 find(SPACE const u32* keys, u32 bits, u32 column) {
    u32 slot = hash(column, bits);
    while (keys[slot] != column && keys[slot] != EMPTY) slot = (slot + 1) & ((1u << bits) - 1);
    return slot;
}

// Takes the rows whose count is above `done`; the numeric pass only those up to `limit`.
// The counting pass marks a row that does not fit as TOO_LONG.
KERNEL multiply(u32 rows, u32 width, CSR(a), CSR(b), u32 shift, u32 bits, u32 done, u32 limit,
                u32 team_doubles, GLOBAL double* workspace, OUT(u32) counts, IN(u32) c_offsets,
                OUT(u32) c_columns, OUT(double) c_values, u32 sorted SIZED_SHARED_PARAMETER(shared)) {
    SIZED_SHARED(shared);
#ifdef __OPENCL_VERSION__
    SHARED u32 group_longest;
#endif
    const u32 lanes = 1 << shift, lane = MEMBER & (lanes - 1), size = 1u << bits;
#if SPILLED
    SPACE double* sums = workspace + (THREAD >> shift) * team_doubles;
#else
    SPACE double* sums = shared + (MEMBER >> shift) * team_doubles;
#endif
    SPACE double* factors = sums + NUMERIC * size;
    SPACE u32* starts = (SPACE u32*)(factors + NUMERIC * lanes);
    SPACE u32* ends = starts + lanes;
    SPACE u32* found = ends + lanes;
    SPACE u32* keys = found + 1;
    SPACE u32* list = keys + size;

    for (u64 first = (u64)GROUP * MEMBERS >> shift; first < rows; first += THREADS >> shift) {
        const u64 item = first + (MEMBER >> shift);
        const u32 row = item < rows ? item : 0;
        const u32 known = NUMERIC ? c_offsets[row + 1] - c_offsets[row] : done == 0 ? TOO_LONG : counts[row];
        const bool is_mine = item < rows && (NUMERIC ? known > done && known <= limit : known == TOO_LONG);
        const u32 a_row = width == 1 ? row : row / width, component = row - a_row * width;
        const u32 a_start = a_offsets[a_row], length = is_mine ? a_offsets[a_row + 1] - a_start : 0;
        for (u32 slot = lane; is_mine && slot < size; slot += lanes) keys[slot] = EMPTY;
        if (lane == 0) *found = 0;
#ifdef __OPENCL_VERSION__
        if (MEMBER == 0) group_longest = 0;
        sync_group();
        if (lane == 0) atomic_max(&group_longest, length);
        sync_group();
        const u32 longest = group_longest;
#endif
#if KNOWN
        sync_team();
        for (u32 i = lane; is_mine && i < known; i += lanes) {
            const u32 column = c_columns[c_offsets[row] + i];
            u32 slot = hash(column, bits);
            while (atomic_cmpxchg(keys + slot, EMPTY, column) != EMPTY) slot = (slot + 1) & (size - 1);
            sums[slot] = 0;
            list[i] = slot;
        }
#endif

        u32 inserted = 0;
        bool is_full = false;
        for (u32 next = 0; any_has(next); next += lanes) {
            // The team first fetches where the next rows of B are, which shortens each later step.
            u32 start = 0, end = 0;
            if (next + lane < length) {
                const u32 b_row = a_columns[a_start + next + lane] * width + component;
                start = b_offsets[b_row];
                end = b_offsets[b_row + 1];
                if (NUMERIC) factors[lane] = a_values[a_start + next + lane];
            }
            starts[lane] = start;
            ends[lane] = end;
            sync_team();
#if KNOWN
            // The table does not change, so several terms are fetched at once: the first of the next
            // rows of B, and then the others of a long row. Only their additions keep an order.
            for (u32 staged = 0; staged < lanes && any_has(next + staged); staged += BATCH) {
                u32 heads[BATCH], tails[BATCH];
                double head_values[BATCH], tail_values[BATCH];
                FOR_BATCH(k) {
                    const u32 from = min(staged + k, lanes - 1);
                    FETCH(heads[k], head_values[k], starts[from] + lane, staged + k < lanes ? ends[from] : 0);
                }
                FOR_BATCH(k) {
                    if (heads[k] != EMPTY) {
                        const double factor = factors[staged + k];
                        sums[find(keys, bits, heads[k])] += factor * head_values[k];
                        const u32 last = ends[staged + k];
                        for (u32 e = starts[staged + k] + lane + lanes; e < last; e += BATCH * lanes) {
                            FOR_BATCH(j) FETCH(tails[j], tail_values[j], e + j * lanes, last);
                            FOR_BATCH(j) if (tails[j] != EMPTY) sums[find(keys, bits, tails[j])] += factor * tail_values[j];
                        }
                    }
                    sync_team();
                }
            }
#else
            for (u32 staged = 0; staged < lanes && any_has(next + staged); staged++) {
                for (u32 e = starts[staged] + lane, last = ends[staged]; e < last && !is_full; e += lanes) {
                    const u32 column = b_columns[e];
                    const double term = NUMERIC ? factors[staged] * b_values[e] : 0;
                    u32 slot = hash(column, bits), key, probes = 0;
                    while ((key = atomic_cmpxchg(keys + slot, EMPTY, column)) != column && key != EMPTY) {
                        slot = (slot + 1) & (size - 1);
                        if (!NUMERIC && (is_full = ++probes == PROBES)) break;
                    }
                    inserted += key == EMPTY;
                    if (NUMERIC) sums[slot] = term + (key == EMPTY ? 0 : sums[slot]);
                }
                sync_team();
            }
#endif
        }

#if KNOWN
        for (u32 i = lane; is_mine && i < known; i += lanes) c_values[c_offsets[row] + i] = sums[list[i]];
#elif NUMERIC
        sync_team();
        for (u32 slot = lane; is_mine && slot < size; slot += lanes)
            if (keys[slot] != EMPTY) list[atomic_add(found, 1u)] = slot;
        sync_team();
        // An entry's place in a sorted row is the number of smaller columns.
        for (u32 i = lane; is_mine && i < known; i += lanes) {
            const u32 column = keys[list[i]];
            u32 place = sorted ? 0 : i;
            if (sorted) _Pragma("unroll 4") for (u32 j = 0; j < known; j++) place += keys[list[j]] < column;
            c_columns[c_offsets[row] + place] = column;
            c_values[c_offsets[row] + place] = sums[list[i]];
        }
#else
        sync_team();
        // A lane that found the table full outvotes any count.
        atomic_add(found, inserted + (is_full ? size + 1 : 0));
        sync_team();
        if (is_mine && lane == 0) counts[row] = *found > size ? TOO_LONG : *found;
#endif
        sync_team();
    }
}
