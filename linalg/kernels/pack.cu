// Packs compressed rows into sliced ELL, with values of type T.
//
// A slice is SLICE threads: SLICE >> shift rows, each with a team of 1 << shift. Thread t of a
// slice finds its n-th entry at (slices[slice] + n) * SLICE + t, so all loads are coalesced.
//
// That pads each thread to the longest of its slice. Where rows differ much in length, slices in CUDA are jagged
// instead: the n-th entries of those threads that have one lie side by side. A slice then takes the very places that
// its compressed rows do, and `slices` holds their offsets.
//
// A matrix with few distinct values is CODED: `values` is a table of 1 << code_bits, and the low
// bits of each column name its entry's value there. That is exact, and a half or a third the size.
//
// In a system, the columns of a row come in spans of SPAN consecutive ones, a node's unknowns. Unless the matrix is
// coded, a place then holds a whole span with its first column, and `values` has SPAN planes of `places` each.

#define BATCH 4
#define FREE (~(u64)0)  // no number has these bits, since they are those of a NaN
#define NO_ROOM (~0u)
#define PROBES 24

// Sets `is_broken` unless all entries are in spans that begin with a multiple of their size. A thread ends at its
// first fault, so a matrix without spans is hardly read.
KERNEL check_spans(u32 entries, u32 rows, u32 size, IN(u32) offsets LENGTH(rows + 1), IN(u32) columns LENGTH(entries),
                   GLOBAL u32* is_broken) {
    bool fits = true;
    for (u64 span = THREAD; fits && span * size < entries; span += THREADS) {
        const u32 e = span * size, first = columns[e];
        fits = first % size == 0;
        for (u32 k = 0; k < size; k++) fits &= columns[e + k] == first + k && offsets[min(e + k, rows)] % size == 0;
    }
    if (!fits && !*is_broken) *is_broken = 1;
}

// Rows of more than `limit` entries are left out here, and kept as compressed rows.
KERNEL measure_slices(u32 count, u32 rows, u32 shift, u32 limit, u32 least, IN(u32) offsets,
                      OUT(u32) depths LENGTH(count)) {
    ITEM(slice, count);
    const u32 first = slice * (SLICE >> shift), end = min(rows, first + (SLICE >> shift));
    u32 longest = 0;
    for (u32 row = first; row < end; row++) {
        const u32 length = offsets[row + 1] - offsets[row];
        if (length <= limit) longest = max(longest, length / SPAN);
    }
    depths[slice] = max(least, (longest + (1 << shift) - 1) >> shift);
}

// A long row is padded to whole pieces, each of which a group takes.
KERNEL measure_long_rows(u32 rows, u32 limit, IN(u32) offsets LENGTH(rows + 1), OUT(u32) flags LENGTH(rows),
                         OUT(u32) pieces LENGTH(rows)) {
    ITEM(row, rows);
    const u32 length = offsets[row + 1] - offsets[row];
    flags[row] = length > limit;
    pieces[row] = length > limit ? (length + GROUP_SIZE - 1) / GROUP_SIZE : 0;
}

// `firsts` tells with which piece each row begins.
KERNEL fill_long_rows(u32 rows, CSR(a), u32 owned, IN(double) row_factors, IN(double) column_factors,
                      IN(u32) firsts LENGTH(rows + 1), OUT(u32) columns, OUT(T) values) {
    const u32 row = count_below(firsts, 0, rows, GROUP + 1) - 1;
    const u32 e = a_offsets[row] + (GROUP - firsts[row]) * GROUP_SIZE + MEMBER;
    const u32 given = e < a_offsets[row + 1] ? a_columns[e] : owned;
    const double row_factor = row_factors ? row_factors[row] : 1;
    columns[THREAD] = given < owned ? given : 0;
    values[THREAD] = given < owned ? row_factor * a_values[e] * (column_factors ? column_factors[given] : 1) : 0;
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
KERNEL fill_slices(u32 count, u32 rows, u32 shift, u32 limit, u32 is_jagged, CSR(a), u32 owned, IN(double) row_factors,
                   IN(double) column_factors, IN(u32) slices, OUT(u32) columns, OUT(T) values, u32 places,
                   u32 code_bits, GLOBAL u64* table) {
    if (THREAD / SLICE >= count || (CODED && table[1 << code_bits] != FREE)) return;
    const u32 slice = THREAD / SLICE, row = THREAD >> shift;
    const u32 end = row < rows && a_offsets[row + 1] - a_offsets[row] <= limit ? a_offsets[row + 1] / SPAN : 0;
    const double row_factor = row < rows && row_factors ? row_factors[row] : 1;
    u32 e = row < rows ? a_offsets[row] / SPAN + (MEMBER & ((1 << shift) - 1)) : 0;
    const u32 depth = is_jagged ? share_of(e, end, shift) : slices[slice + 1] - slices[slice];
    u64 start = is_jagged ? a_offsets[slice * (SLICE >> shift)] / SPAN : (u64)slices[slice] * SLICE;
    for (u32 n = 0; any_team(n < depth); n += BATCH, e += BATCH << shift) {
        u32 column[BATCH];
        T value[BATCH][SPAN];
        for (u32 j = 0; j < BATCH; j++) {
            const u32 entry = e + (j << shift), given = entry < end ? a_columns[entry * SPAN] : owned;
            column[j] = given < owned ? given : 0;
            for (u32 s = 0; s < SPAN; s++) {
                const double scaled = entry < end ? row_factor * a_values[entry * SPAN + s] : 0;
                value[j][s] = given < owned ? scaled * (column_factors ? column_factors[given + s] : 1) : 0;
            }
        }
        _Pragma("unroll") for (u32 j = 0; j < BATCH; j++) {
            const u32 takers = takers_of(n + j < depth);
            const u64 place = start + place_among(takers);
            start += popcount(takers);
            if (n + j >= depth) continue;
            const u32 code = CODED ? encode(table, code_bits, value[j][0]) : 0;
            if (code == NO_ROOM) {
                table[1 << code_bits] = 0;
                return;
            }
            if (columns) columns[place] = column[j] << code_bits | code;
            for (u32 s = 0; !CODED && s < SPAN; s++) values[(u64)s * places + place] = value[j][s];
        }
    }
}
