// Incomplete factorizations; `FactorOps` says what each step computes. Kernels that make a matrix
// run twice: without `counts` they fill in the rows that they have counted with it.

// The first entry in `start..end` whose column is at least `column`.
FUNCTION u32 search(IN(u32) columns, u32 start, u32 end, u32 column) {
    while (start < end) {
        const u32 middle = start + (end - start) / 2;
        if (columns[middle] < column) start = middle + 1;
        else end = middle;
    }
    return start;
}
#define DIAGONAL(w, row) search(w##_columns, w##_offsets[row], w##_offsets[(row) + 1], row)

FUNCTION double usable_pivot(double pivot, CSR(a), u32 row) {
    double largest = 0;
    FOR_ENTRIES(e, a, row) largest = fmax(largest, fabs(a_values[e]));
    return fabs(pivot) > TINY_PIVOT * largest ? pivot : largest == 0 ? 1 : copysign(largest, pivot);
}

// Shell's sort, which is an insertion sort on a short row, and far from quadratic on a dense one.
FUNCTION void sort_row(OUT(u32) columns, OUT(double) values, u32 length) {
    u32 gap = 1;
    while (gap < length / 9) gap = 3 * gap + 1;
    for (; gap > 0; gap /= 3) {
        for (u32 e = gap; e < length; e++) {
            const u32 column = columns[e];
            const double value = values[e];
            u32 at = e;
            for (; at >= gap && columns[at - gap] > column; at -= gap) {
                columns[at] = columns[at - gap];
                values[at] = values[at - gap];
            }
            if (at < e) columns[at] = column, values[at] = value;
        }
    }
}

KERNEL permute(u32 rows, CSR(a), IN(u32) old_rows LENGTH(rows), IN(u32) places, u32 has_lower, u32 has_upper,
               OUT(u32) counts LENGTH(rows), IN(u32) offsets LENGTH(rows), OUT(u32) columns, OUT(double) values) {
    ITEM(row, rows);
    const u32 start = counts ? 0 : offsets[row];
    u32 next = start + has_upper;
    if (!counts && has_upper) columns[start] = row, values[start] = 0;
    FOR_ENTRIES(e, a, old_rows[row]) {
        if (a_columns[e] >= rows) continue;
        const u32 column = places[a_columns[e]];
        if (!(column < row ? has_lower : has_upper)) continue;
        const u32 at = column == row ? start : next++;
        if (!counts) columns[at] = column, values[at] = a_values[e];
    }
    if (counts) counts[row] = next;
    else sort_row(columns + start, values + start, next - start);
}

KERNEL find_pivots(u32 rows, CSR(a), CSR(w), OUT(double) pivots LENGTH(rows)) {
    ITEM(row, rows);
    pivots[row] = usable_pivot(w_values[DIAGONAL(w, row)], a_offsets, a_columns, a_values, row);
}

// A sweep is the product of [-W_L / D, I] and [W_U; A], with the strict triangles of W.
KERNEL sweep_left(u32 rows, u32 shift, CSR(w), IN(double) pivots, OUT(u32) counts LENGTH(rows),
                  IN(u32) offsets LENGTH(rows), OUT(u32) columns, OUT(double) values) {
    TEAM(row, rows, shift);
    const u32 start = w_offsets[row], length = is_row ? DIAGONAL(w, row) - start + 1 : 0;
    if (counts && is_row && lane == 0) counts[row] = length;
    for (u32 e = lane; !counts && e < length; e += lanes) {
        const u32 column = w_columns[start + e];
        columns[offsets[row] + e] = column == row ? rows + row : column;
        values[offsets[row] + e] = column == row ? 1 : -w_values[start + e] / pivots[column];
    }
}

KERNEL sweep_right(u32 rows, u32 shift, CSR(a), CSR(w), u32 longest, OUT(u32) counts LENGTH(rows),
                   IN(u32) offsets LENGTH(rows), OUT(u32) columns, OUT(double) values) {
    TEAM(row, rows, shift);
    const bool is_a = row >= rows / 2;
    const u32 start = is_a ? a_offsets[row - rows / 2] : DIAGONAL(w, row) + 1;
    const u32 whole = (is_a ? a_offsets[row - rows / 2 + 1] : w_offsets[row + 1]) - start;
    const u32 length = is_row && (is_a || whole <= longest) ? whole : 0;
    if (counts && is_row && lane == 0) counts[row] = length;
    for (u32 e = lane; !counts && e < length; e += lanes) {
        columns[offsets[row] + e] = is_a ? a_columns[start + e] : w_columns[start + e];
        values[offsets[row] + e] = is_a ? a_values[start + e] : w_values[start + e];
    }
}

KERNEL weigh_fill(u32 rows, u32 shift, CSR(a), CSR(w), IN(double) pivots LENGTH(rows), OUT(u32) weights) {
    TEAM(row, rows, shift);
    const double scale = 1 / sqrt(fabs(pivots[row]));
    FOR_SHARE(e, w, row, is_row) {
        const u32 column = w_columns[e], end = a_offsets[row + 1], at = search(a_columns, a_offsets[row], end, column);
        union { float size; u32 bits; } fill;
        fill.size = fabs(w_values[e]) * (scale * (1 / sqrt(fabs(pivots[column]))));
        const u32 exponent = fill.bits >> 23, tie = scramble(scramble(row) + scramble(column)) % (1 << TIE_BITS);
        const u32 weight = exponent > 0 && exponent < 255 ? fill.bits >> TIE_BITS << TIE_BITS | tie : 0;
        weights[e] = at < end && a_columns[at] == column ? KEEP : weight;
    }
}

KERNEL select_entries(u32 rows, CSR(w), IN(u32) weights, u32 bound, OUT(u32) counts LENGTH(rows),
                      IN(u32) offsets LENGTH(rows), OUT(u32) columns, OUT(double) values) {
    ITEM(row, rows);
    u32 next = counts ? 0 : offsets[row];
    FOR_ENTRIES(e, w, row) {
        if (weights[e] <= bound) continue;
        if (!counts) columns[next] = w_columns[e], values[next] = w_values[e];
        next++;
    }
    if (counts) counts[row] = next;
}

// The kernels below go level by level. A launch has either one level, or one group that passes a
// barrier after each level. No group ever waits for another, so they cannot deadlock.
//
// The teams of a warp have different amounts of work here, so each synchronizes by itself.
#ifdef __OPENCL_VERSION__
#define sync_lanes() (void)0
#define SUM_LANES(value) (void)0
#define WIDE
#else
// A group may have twice the usual threads, so each must make do with half the registers.
#define WIDE __launch_bounds__(2 * GROUP_SIZE)
#define LANE_MASK (~0u >> (32 - lanes) << (MEMBER % 32 - lane))
#define sync_lanes() __syncwarp(LANE_MASK)
#define SUM_LANES(value) \
    for (u32 reach = 1; reach < lanes; reach *= 2) value += __shfl_xor_sync(LANE_MASK, value, reach)
#endif
#define LANES const u32 lanes = 1 << shift, lane = MEMBER & (lanes - 1)
#define FOR_LEVEL(row, level) \
    for (u32 row = starts[level] + (THREAD >> shift), row##_end = starts[(level) + 1]; row < row##_end; row += THREADS >> shift)

// A triangle whose values are both read and written.
#define TRIANGLE(t) IN(u32) t##_offsets, IN(u32) t##_columns, GLOBAL double* t##_values

// The value at (row, column) of the factors, or null if they have none there.
FUNCTION GLOBAL double* find(TRIANGLE(l), TRIANGLE(u), u32 row, u32 column) {
    GLOBAL const u32* offsets = column < row ? l_offsets : u_offsets;
    GLOBAL const u32* columns = column < row ? l_columns : u_columns;
    const u32 end = offsets[row + 1], at = search(columns, offsets[row], end, column);
    return at < end && columns[at] == column ? (column < row ? l_values : u_values) + at : 0;
}
#define FIND(column) find(l_offsets, l_columns, l_values, u_offsets, u_columns, u_values, row, column)

// A team takes the pivot rows one after the other, and its lanes hit distinct columns of each.
KERNEL WIDE eliminate(u32 first, u32 levels, u32 shift, IN(u32) starts, u32 rows, CSR(a), IN(u32) old_rows,
                      IN(u32) places, TRIANGLE(l), TRIANGLE(u), GLOBAL u8* states) {
    LANES;
    for (u32 level = first; level < first + levels; level++) {
        FOR_LEVEL(row, level) {
            const u32 old = old_rows[row], l_end = l_offsets[row + 1], diagonal = u_offsets[row];
            const u32 u_length = u_offsets[row + 1] - diagonal;
            FOR_SHARE(e, l, row, true) l_values[e] = 0;
            FOR_SHARE(e, u, row, true) u_values[e] = 0;
            sync_lanes();
            FOR_SHARE(e, a, old, true) {
                GLOBAL double* entry = a_columns[e] < rows ? FIND(places[a_columns[e]]) : 0;
                if (entry) *entry = a_values[e];
            }
            sync_lanes();

            for (u32 e = l_offsets[row]; e < l_end; e++) {
                const u32 pivot = u_offsets[l_columns[e]], end = u_offsets[l_columns[e] + 1];
                const u32 l_length = l_end - e - 1;
                const double factor = l_values[e] / u_values[pivot];
                // The shorter row is looked up in the longer, so that a dense row costs no more than its length.
                if (end - pivot - 1 <= l_length + u_length) {
                    for (u32 theirs = pivot + 1 + lane; theirs < end; theirs += lanes) {
                        GLOBAL double* entry = FIND(u_columns[theirs]);
                        if (entry) *entry -= factor * u_values[theirs];
                    }
                } else {
                    for (u32 i = lane; i < l_length + u_length; i += lanes) {
                        const u32 mine = i < l_length ? e + 1 + i : diagonal + i - l_length;
                        const u32 column = (i < l_length ? l_columns : u_columns)[mine];
                        const u32 theirs = search(u_columns, pivot + 1, end, column);
                        if (theirs < end && u_columns[theirs] == column)
                            (i < l_length ? l_values : u_values)[mine] -= factor * u_values[theirs];
                    }
                }
                sync_lanes();
                if (lane == 0) l_values[e] = factor;
            }
            sync_lanes();

            u32 overflows = 0;
            FOR_SHARE(e, l, row, true) overflows += !isfinite(l_values[e]);
            FOR_SHARE(e, u, row, true) overflows += !isfinite(u_values[e]);
            SUM_LANES(overflows);
            if (lane == 0) {
                const double pivot = usable_pivot(u_values[diagonal], a_offsets, a_columns, a_values, old);
                states[row] = overflows ? OVERFLOWED : pivot != u_values[diagonal] ? REPLACED : 0;
                u_values[diagonal] = pivot;
            }
        }
        sync_group();
    }
}

// With `is_upper` the levels go downwards, and each row begins with its pivot.
KERNEL WIDE substitute(u32 first, u32 levels, u32 shift, IN(u32) starts, u32 is_upper, CSR(t), GLOBAL double* x) {
    LANES;
    for (u32 step = 0; step < levels; step++) {
        FOR_LEVEL(row, first + (is_upper ? levels - 1 - step : step)) {
            const u32 start = t_offsets[row], end = t_offsets[row + 1];
            const double own = x[row], pivot = is_upper ? t_values[start] : 1;
            double sum = 0;
            _Pragma("unroll 4") for (u32 e = start + is_upper + lane; e < end; e += lanes) sum += t_values[e] * x[t_columns[e]];
            SUM_LANES(sum);
            if (lane == 0) x[row] = (own - sum) / pivot;
        }
        sync_group();
    }
}
