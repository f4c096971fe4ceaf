// C = (A x I) B, in two passes: one counts each row's columns, one (NUMERIC) sums its values.
//
// A team takes a row and keeps its columns in a hash table. It walks along A's row, and spreads
// each row of B over its lanes. Those lanes hit distinct columns, so values need no atomics and
// are added in A's order: the bits do not depend on the scheduling. The tables are in shared
// memory, or (SPILLED) in a workspace for rows that are too long for it.

#if SPILLED
#define SPACE GLOBAL
#else
#define SPACE LOCAL
#endif
#define EMPTY (~0u)

FUNCTION u32 home(u32 column, u32 bits) { return (column * 0x9e3779b1u) >> (32 - bits); }

// The column's slot. Once more than `limit` columns are in, new ones are turned away.
FUNCTION u32 insert(SPACE u32* keys, u32 bits, SPACE u32* found, SPACE u32* list, u32 limit, u32 column) {
    u32 slot = home(column, bits);
    for (;;) {
        u32 key = ((volatile SPACE u32*)keys)[slot];
        if (key == EMPTY) {
            if (!NUMERIC && *(volatile SPACE u32*)found > limit) return slot;
            key = atomic_cmpxchg(keys + slot, EMPTY, column);
            if (key == EMPTY) {
                const u32 place = atomic_add(found, 1u);
                if (NUMERIC) list[place] = column;
                return slot;
            }
        }
        if (key == column) return slot;
        slot = (slot + 1) & ((1u << bits) - 1);
    }
}

// Takes the rows whose count is above `done`; the numeric pass only those up to `limit`.
// The counting pass marks a row with more than `limit` columns as TOO_LONG.
KERNEL multiply(u32 rows, u32 width, CSR(a), CSR(b), u32 shift, u32 bits, u32 done, u32 limit,
                u32 team_doubles, GLOBAL double* workspace, OUT(u32) counts, IN(u32) c_offsets,
                OUT(u32) c_columns, OUT(double) c_values, u32 sorted SIZED_SHARED_PARAMETER(shared)) {
    SIZED_SHARED(shared);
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

    for (u64 item = THREAD >> shift; item < rows; item += THREADS >> shift) {
        const u32 row = item, known = !NUMERIC && done == 0 ? TOO_LONG : counts[row];
        const bool is_mine = NUMERIC ? known > done && known <= limit : known == TOO_LONG;
        const u32 a_row = width == 1 ? row : row / width, component = row - a_row * width;
        u32 next = a_offsets[a_row], a_end = is_mine ? a_offsets[a_row + 1] : 0;
        for (u32 slot = lane; is_mine && slot < size; slot += lanes) {
            keys[slot] = EMPTY;
            if (NUMERIC) sums[slot] = 0;
        }
        if (lane == 0) *found = 0;

        for (; next < a_end; next += lanes) {
            if (next + lane < a_end) {
                const u32 b_row = a_columns[next + lane] * width + component;
                starts[lane] = b_offsets[b_row];
                ends[lane] = b_offsets[b_row + 1];
                if (NUMERIC) factors[lane] = a_values[next + lane];
            }
            sync_team(lanes);
            for (u32 staged = 0; staged < min(lanes, a_end - next); staged++) {
                for (u32 e = starts[staged] + lane, end = ends[staged]; e < end; e += lanes) {
                    const double term = NUMERIC ? factors[staged] * b_values[e] : 0;
                    const u32 slot = insert(keys, bits, found, list, limit, b_columns[e]);
                    if (NUMERIC) sums[slot] += term;
                }
#if NUMERIC
                sync_team(lanes);
#endif
            }
            sync_team(lanes);
        }
        sync_team(lanes);

#if NUMERIC
        for (u32 i = lane; is_mine && i < known; i += lanes) {
            const u32 column = list[i];
            u32 slot = home(column, bits), place = sorted ? 0 : i;
            while (keys[slot] != column) slot = (slot + 1) & (size - 1);
            for (u32 j = 0; sorted && j < known; j++) place += list[j] < column;
            c_columns[c_offsets[row] + place] = column;
            c_values[c_offsets[row] + place] = sums[slot];
        }
#else
        if (is_mine && lane == 0) counts[row] = *found > limit ? TOO_LONG : *found;
#endif
        sync_team(lanes);
    }
}
