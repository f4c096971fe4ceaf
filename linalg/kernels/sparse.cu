// Transposes and row-by-row operations on compressed rows.

KERNEL count_columns(u32 entries, IN(u32) columns LENGTH(entries), u32 owned, GLOBAL u32* counts) {
    ITEM(e, entries);
    if (columns[e] < owned) atomic_add(counts + columns[e], 1u);
}

// Drops each entry's (row, index) into its column's range, in any order.
KERNEL scatter_entries(u32 rows, u32 shift, IN(u32) a_offsets, IN(u32) a_columns, u32 owned,
                       IN(u32) offsets, GLOBAL u32* counts, OUT(u64) pairs) {
    FOR_ROWS(row, rows, shift, a) {
        FOR_SHARE(e, a, row, is_row) {
            const u32 column = a_columns[e];
            if (column < owned) pairs[offsets[column] + atomic_sub(counts + column, 1u) - 1] = (u64)row << 32 | e;
        }
    }
}

// An entry's place is the number of smaller ones in its row, which makes the order certain.
KERNEL sort_entries(u32 rows, u32 shift, IN(u32) offsets LENGTH(rows + 1), IN(u64) pairs, IN(double) a_values,
                    OUT(u32) columns, OUT(double) values) {
    TEAM(row, rows, shift);
    const u32 start = offsets[row], end = is_row ? offsets[row + 1] : 0;
    for (u32 e = start + lane; e < end; e += lanes) {
        const u64 pair = pairs[e];
        const double value = a_values[(u32)pair];
        u32 place = start;
        for (u32 other = start; other < end; other++) place += pairs[other] < pair;
        columns[place] = pair >> 32;
        values[place] = value;
    }
}

KERNEL unpair_entries(u32 entries, IN(u64) pairs LENGTH(entries), IN(double) a_values, OUT(u32) columns LENGTH(entries),
                      OUT(double) values LENGTH(entries)) {
    ITEM(e, entries);
    columns[e] = pairs[e] >> 32;
    values[e] = a_values[(u32)pairs[e]];
}

// One pass of a merge sort within all rows, a thread to an entry: sorted runs of `run` become runs
// of twice that. An entry moves on by the number of smaller ones in the other run of its pair.
KERNEL merge_runs(u32 entries, u32 rows, CSR(a), u32 run, OUT(u32) columns, OUT(double) values) {
    ITEM(e, entries);
    const u32 row = count_below(a_offsets, 0, rows, e + 1) - 1;
    const u32 start = a_offsets[row], length = a_offsets[row + 1] - start, i = e - start;
    const u32 other = min(length, (i & ~(run - 1)) ^ run), end = other + min(run, length - other);
    const u32 place = start + (i & ~run) + count_below(a_columns, start + other, start + end, a_columns[e]);
    columns[place] = a_columns[e];
    values[place] = a_values[e];
}

// Puts rows that lie between their `bounds` in order. If `is_ranked`, an entry's place in its row is the number of
// smaller columns. A lane ranks several entries in one pass over those.
#define RANKED 4
KERNEL compress_rows(u32 rows, u32 shift, u32 is_ranked, IN(u32) bounds LENGTH(2 * rows), IN(u32) given_columns,
                     IN(double) given_values, IN(u32) offsets LENGTH(rows + 1), OUT(u32) columns, OUT(double) values) {
    TEAM(row, rows, shift);
    const u32 start = bounds[2 * (u64)row], length = is_row ? bounds[2 * (u64)row + 1] - start : 0;
    for (u32 first = lane; first < length; first += RANKED * lanes) {
        u32 own[RANKED], places[RANKED];
        double held[RANKED];
        for (u32 k = 0; k < RANKED; k++) {
            const u32 i = min(first + k * lanes, length - 1);
            own[k] = given_columns[start + i], held[k] = given_values[start + i];
            places[k] = offsets[row] + (is_ranked ? 0 : i);
        }
        _Pragma("unroll 4") for (u32 i = 0; i < (is_ranked ? length : 0); i++) {
            const u32 other = given_columns[start + i];
            for (u32 k = 0; k < RANKED; k++) places[k] += other < own[k];
        }
        for (u32 k = 0; k < RANKED; k++)
            if (first + k * lanes < length) columns[places[k]] = own[k], values[places[k]] = held[k];
    }
}

KERNEL interleave(u32 rows, u32 width, IN(u32) a_offsets, IN(u32) a_columns, OUT(u32) offsets, OUT(u32) columns) {
    ITEM(row, rows + 1);
    if (row % width == 0) offsets[row / width] = a_offsets[row];
    if (row < rows) FOR_ENTRIES(e, a, row) columns[e] = a_columns[e] * width + row % width;
}

KERNEL flag_ghost_rows(u32 rows, IN(u32) a_offsets, IN(u32) a_columns, u32 owned, OUT(u32) flags LENGTH(rows)) {
    FOR_ROWS(row, rows, 0, a) {
        u32 flag = 0;
        FOR_SHARE(e, a, row, is_row) flag |= a_columns[e] >= owned;
        FOLD_ROW(flag, max);
        if (is_row && lane == 0) flags[row] = flag;
    }
}

KERNEL list_flagged(u32 rows, IN(u32) places LENGTH(rows + 1), OUT(u32) list) {
    ITEM(row, rows);
    if (places[row + 1] > places[row]) list[places[row]] = row;
}

// Without `offsets`, only the lengths of the rows, in `columns`.
KERNEL ghost_entries(u32 count, IN(u32) list LENGTH(count), CSR(a), u32 owned, IN(u32) offsets LENGTH(count),
                     OUT(u32) columns, OUT(double) values) {
    ITEM(i, count);
    u32 end = offsets ? offsets[i] : 0;
    FOR_ENTRIES(e, a, list[i]) {
        if (a_columns[e] < owned) continue;
        if (offsets) columns[end] = a_columns[e] - owned, values[end] = a_values[e];
        end++;
    }
    if (!offsets) columns[i] = end;
}

// Knuth's two-sum. `tail` takes what the addition rounds off.
FUNCTION void add_exactly(double term, double* head, double* tail) {
    const double sum = *head + term, added = sum - *head;
    *tail += (*head - (sum - added)) + (term - added);
    *head = sum;
}

// The product is written as an `fma`, since the compiler would fuse a plain one into the sum that follows.
KERNEL precise_residual(u32 rows, CSR(a), IN(double) b LENGTH(rows), IN(double) x, OUT(double) r LENGTH(rows)) {
    FOR_ROWS(row, rows, 0, a) {
        double head = b && lane == 0 ? b[row] : 0, tail = 0;
        FOR_SHARE(e, a, row, is_row) {
            const double value = -a_values[e], factor = x[a_columns[e]], product = fma(value, factor, 0.0);
            tail += fma(value, factor, -product);
            add_exactly(product, &head, &tail);
        }
#ifndef __OPENCL_VERSION__
        if (lanes > 1) {
            SHARED double heads[GROUP_SIZE];
            heads[lane] = head;
            FOLD_ROW(tail, PLUS);
            for (u32 other = 1; lane == 0 && other < lanes; other++) add_exactly(heads[other], &head, &tail);
            sync_group();
        }
#endif
        if (is_row && lane == 0) r[row] = head + tail;
    }
}

KERNEL scale_diagonal(u32 rows, IN(u32) a_offsets, IN(u32) a_columns, double factor, OUT(double) values) {
    FOR_ROWS(row, rows, 0, a) {
        FOR_SHARE(e, a, row, is_row) if (a_columns[e] == row) values[e] *= factor;
    }
}

KERNEL fill_identity(u32 rows, OUT(u32) offsets LENGTH(rows + 1), OUT(u32) columns LENGTH(rows),
                     OUT(double) values LENGTH(rows)) {
    ITEM(i, rows);
    offsets[i + 1] = i + 1;
    columns[i] = i;
    values[i] = 1;
}

KERNEL count_pieces(u32 rows, IN(u32) offsets LENGTH(rows + 1), u32 piece, OUT(u32) counts LENGTH(rows)) {
    ITEM(row, rows);
    counts[row] = (offsets[row + 1] - offsets[row] + piece - 1) / piece;
}

// The offsets of the rows' pieces. `firsts` tells with which piece each row begins.
KERNEL cut_rows(u32 rows, IN(u32) a_offsets LENGTH(rows + 1), u32 piece, IN(u32) firsts LENGTH(rows + 1),
                OUT(u32) offsets) {
    ITEM(row, rows);
    for (u32 k = 1; k <= firsts[row + 1] - firsts[row]; k++)
        offsets[firsts[row] + k] = min(a_offsets[row] + k * piece, a_offsets[row + 1]);
}

KERNEL summarize(u32 rows, u32 shift, CSR(a), OUT(double) diagonal LENGTH(rows), OUT(double) inverse LENGTH(rows),
                 OUT(double) radius LENGTH(rows), OUT(double) strongest LENGTH(rows), OUT(double) sums LENGTH(rows)) {
    FOR_ROWS(row, rows, shift, a) {
        double own = 0, sum = 0, size = 0, top = 0;
        FOR_SHARE(e, a, row, is_row) {
            const double value = a_values[e];
            sum += value;
            size += fabs(value);
            if (a_columns[e] == row) own = value;
            else if (-value > top) top = -value;
        }
        FOLD_ROW(own, PLUS);
        FOLD_ROW(sum, PLUS);
        FOLD_ROW(size, PLUS);
        FOLD_ROW(top, fmax);
        if (!is_row || lane > 0) continue;
        diagonal[row] = own;
        inverse[row] = own > 0 ? 1 / own : 0;
        radius[row] = own > 0 ? size / own : 0;
        strongest[row] = top;
        sums[row] = sum;
    }
}

KERNEL dominant_diagonal(u32 rows, u32 shift, CSR(a), OUT(double) diagonal LENGTH(rows),
                         OUT(double) inverse LENGTH(rows)) {
    FOR_ROWS(row, rows, shift, a) {
        double own = 0, sum = 0;
        FOR_SHARE(e, a, row, is_row) {
            sum += fabs(a_values[e]);
            if (a_columns[e] == row) own = a_values[e];
        }
        FOLD_ROW(own, PLUS);
        FOLD_ROW(sum, PLUS);
        if (!is_row || lane > 0) continue;
        diagonal[row] = own = fmax(own, 0.5 * sum);
        inverse[row] = own > 0 ? 1 / own : 0;
    }
}

// The energy c'Ac of each row c. A thread holds a few of c's entries in registers, and matches
// them against the rows of A that c names.
#define HELD 6
KERNEL energies(u32 rows, CSR(c), CSR(a), u32 owned, IN(u32) ghost_columns, OUT(double) diagonal LENGTH(rows),
                OUT(double) inverse LENGTH(rows), OUT(double) cancellation LENGTH(rows)) {
    ITEM(row, rows);
    const u32 end = c_offsets[row + 1];
    double energy = 0, uncancelled = 0;
    for (u32 first = c_offsets[row]; first < end; first += HELD) {
        u32 held[HELD];
        double right[HELD];
        for (u32 k = 0; k < HELD; k++) {
            const u32 j = first + k < end ? c_columns[first + k] : 0;
            held[k] = first + k >= end ? ~0u : j < owned ? j : ghost_columns[j - owned];
            right[k] = first + k < end ? c_values[first + k] : 0;
        }
        FOR_ENTRIES(i, c, row) {
            const u32 a_row = c_columns[i], own = a_row < owned ? a_row : ghost_columns[a_row - owned];
            FOR_ENTRIES(e, a, a_row) {
                const u32 column = a_columns[e];
                double match = 0;
                for (u32 k = 0; k < HELD; k++) match = held[k] == column ? right[k] : match;
                const double term = match != 0 ? c_values[i] * a_values[e] * match : 0;
                energy += term;
                if (column == own) uncancelled += term;
            }
        }
    }
    diagonal[row] = energy;
    inverse[row] = energy > 0 ? 1 / energy : 0;
    cancellation[row] = uncancelled > 0 ? uncancelled / fabs(energy) : 0;
}
