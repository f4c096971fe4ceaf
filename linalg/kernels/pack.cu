// Packs compressed rows into sliced ELL, with values of type T.
//
// A slice is SLICE threads: SLICE >> shift rows, each with a team of 1 << shift. Thread t of a
// slice finds its n-th entry at (slices[slice] + n) * SLICE + t, so all loads are coalesced.
//
// A matrix with few distinct values is CODED: `values` is a table of 1 << code_bits, and the low
// bits of each column name its entry's value there. That is exact, and a half or a third the size.

#define BATCH 4
#define FREE (~(u64)0)  // no number has these bits, since they are those of a NaN
#define NO_ROOM (~0u)
#define PROBES 24

// Rows of more than `limit` entries are left out here, and kept as compressed rows.
KERNEL measure_slices(u32 count, u32 rows, u32 shift, u32 limit, u32 least, IN(u32) offsets,
                      OUT(u32) depths LENGTH(count)) {
    ITEM(slice, count);
    const u32 first = slice * (SLICE >> shift), end = min(rows, first + (SLICE >> shift));
    u32 longest = 0;
    for (u32 row = first; row < end; row++) {
        const u32 length = offsets[row + 1] - offsets[row];
        if (length <= limit) longest = max(longest, length);
    }
    depths[slice] = max(least, (longest + (1 << shift) - 1) >> shift);
}

KERNEL measure_long_rows(u32 rows, u32 limit, IN(u32) offsets LENGTH(rows + 1), OUT(u32) flags LENGTH(rows),
                         OUT(u32) lengths LENGTH(rows)) {
    ITEM(row, rows);
    flags[row] = offsets[row + 1] - offsets[row] > limit;
    lengths[row] = flags[row] ? offsets[row + 1] - offsets[row] : 0;
}

// A group for each row of the list.
KERNEL fill_long_rows(IN(u32) list, CSR(a), u32 owned, IN(double) row_factors, u32 row_group, IN(double) column_factors,
                      IN(u32) offsets, OUT(u32) columns, OUT(T) values) {
    const u32 row = list[GROUP], start = offsets[row];
    const double row_factor = row_factors ? row_factors[row / row_group] : 1;
    for (u32 n = MEMBER; n < offsets[row + 1] - start; n += MEMBERS) {
        const u32 e = a_offsets[row] + n, given = a_columns[e];
        columns[start + n] = given < owned ? given : 0;
        values[start + n] = given < owned ? row_factor * a_values[e] * (column_factors ? column_factors[given] : 1) : 0;
    }
}

// The value's place in a hash table, or NO_ROOM. Places depend on the scheduling, but the values
// that they stand for do not.
FUNCTION u32 encode(GLOBAL u64* table, u32 bits, T value) {
    const u64 key = as_ulong((double)value);
    u32 slot = (key * 0x9e3779b97f4a7c15ul) >> (64 - bits);
    _Pragma("unroll 1") for (u32 probe = 0; probe < PROBES && key != FREE; probe++, slot = (slot + 1) & ((1 << bits) - 1)) {
        // A place never changes once it is taken, so a cached copy is as good as any.
        u64 held = table[slot];
        if (held == FREE) held = claim(table + slot, FREE, key);
        if (held == FREE || held == key) return slot;
    }
    return NO_ROOM;
}

// Padding and ghost entries become zeros in column 0. Coding is given up, by clearing the word
// after the table, once a value finds no room. `columns` is null if they are there already.
KERNEL fill_slices(u32 count, u32 rows, u32 shift, u32 limit, CSR(a), u32 owned, IN(double) row_factors,
                   u32 row_group, IN(double) column_factors, IN(u32) slices, OUT(u32) columns,
                   OUT(T) values, u32 code_bits, GLOBAL u64* table) {
    if (THREAD / SLICE >= count || (CODED && table[1 << code_bits] != FREE)) return;
    const u32 slice = THREAD / SLICE, row = THREAD >> shift;
    const u32 end = row < rows && a_offsets[row + 1] - a_offsets[row] <= limit ? a_offsets[row + 1] : 0;
    const double row_factor = row < rows && row_factors ? row_factors[row / row_group] : 1;
    u32 e = row < rows ? a_offsets[row] + (MEMBER & ((1 << shift) - 1)) : 0;
    for (u32 n = slices[slice], last = slices[slice + 1]; n < last; n += BATCH, e += BATCH << shift) {
        u32 column[BATCH];
        T value[BATCH];
        for (u32 j = 0; j < BATCH; j++) {
            const u32 entry = e + (j << shift), given = entry < end ? a_columns[entry] : owned;
            const double unscaled = entry < end ? a_values[entry] : 0;
            column[j] = given < owned ? given : 0;
            value[j] = given < owned ? row_factor * unscaled * (column_factors ? column_factors[given] : 1) : 0;
        }
        _Pragma("unroll") for (u32 j = 0; j < BATCH; j++) {
            if (n + j >= last) break;
            const u64 place = (u64)(n + j) * SLICE + MEMBER % SLICE;
            const u32 code = CODED ? encode(table, code_bits, value[j]) : 0;
            if (code == NO_ROOM) {
                table[1 << code_bits] = 0;
                return;
            }
            if (columns) columns[place] = column[j] << code_bits | code;
            if (!CODED) values[place] = value[j];
        }
    }
}
