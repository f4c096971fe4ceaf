// The steps of smoothed aggregation, a team to a row. `AggregationOps` defines each.

FUNCTION bool is_strong(double value, double strongest) { return value < 0 && -value >= STRENGTH * strongest; }

KERNEL count_strong(u32 rows, u32 shift, CSR(a), IN(double) strongest LENGTH(rows), OUT(u8) is_kept,
                    OUT(u32) counts LENGTH(rows), OUT(double) dropped LENGTH(rows)) {
    FOR_ROWS(row, rows, shift, a) {
        const double own = strongest[row];
        double rest = 0;
        u32 count = 0;
        FOR_SHARE(e, a, row, is_row) {
            const u32 j = a_columns[e];
            const double size = fabs(a_values[e]);
            const bool keeps = (j == row) | ((size > 0) & (size >= STRENGTH * fmin(own, strongest[j])));
            is_kept[e] = keeps;
            count += keeps;
            rest += keeps ? 0 : size;
        }
        FOLD_ROW(count, PLUS);
        FOLD_ROW(rest, PLUS);
        if (is_row && lane == 0) counts[row] = count, dropped[row] = rest;
    }
}

// The entries stay in their order. Even a long row is left to one team.
KERNEL fill_strong(u32 rows, u32 shift, CSR(a), IN(u8) is_kept, IN(double) dropped LENGTH(rows),
                   IN(u32) offsets LENGTH(rows + 1), OUT(u32) columns, OUT(double) values) {
    TEAM(row, rows, shift);
    const u32 end = is_row ? a_offsets[row + 1] : 0;
    const double raise = DROPPED_SHARE * dropped[row];
    u32 place = offsets[row];
    for (u32 first = a_offsets[row] + lane; any_team(first < end); first += 4 * lanes) {
        bool keeps[4];
        u32 column[4];
        double value[4];
        for (u32 k = 0; k < 4; k++) {
            const u32 e = first + k * lanes;
            keeps[k] = e < end && is_kept[e];
            if (e < end) column[k] = a_columns[e], value[k] = a_values[e];
        }
        for (u32 k = 0; k < 4; k++) {
            const u32 keepers = team_votes(keeps[k]), own = place + popcount(keepers & ((1u << lane) - 1));
            if (keeps[k]) columns[own] = column[k], values[own] = value[k] + (column[k] == row ? raise : 0);
            place += popcount(keepers);
        }
    }
}

KERNEL side_by_side(u32 rows, u32 shift, CSR(a), CSR(b), OUT(u32) offsets LENGTH(rows + 1), OUT(u32) columns,
                    OUT(double) values) {
    FOR_ROWS(row, rows, shift, a) {
        const u32 before = b_offsets[row], after = a_offsets[row + 1];
        FOR_SHARE(e, a, row, is_row) columns[before + e] = a_columns[e], values[before + e] = a_values[e];
        FOR_SHARE(e, b, row, is_row) columns[after + e] = b_columns[e], values[after + e] = b_values[e];
        if (is_row && lane == 0) offsets[row + 1] = after + b_offsets[row + 1];
    }
}

// The search for roots goes in rounds. An open row's key is its priority. One that is the largest within two links
// becomes KEY_ROOT, and one that sees a root there becomes KEY_OUT.
#define KEY_ROOT (~0u)
#define KEY_OUT 0u

// As `Roots::priority`.
FUNCTION u32 priority(u32 row, u32 links) { return (min(links, 31u) << 26 | scramble_bits(row, 26)) + 1; }

// Lists the owned and mutual columns of a row in any order, where its entries start.
KERNEL mutual_links(u32 rows, u32 shift, CSR(a), IN(double) strongest LENGTH(rows), u32 do_links_count,
                    OUT(u32) listed, OUT(u32) counts LENGTH(rows), OUT(u32) keys LENGTH(rows)) {
    SHARED u32 ends[GROUP_SIZE];
    FOR_ROWS(row, rows, shift, a) {
        LOCAL u32* end = ends + MEMBER - lane;
        if (lane == 0) *end = a_offsets[row];
        sync_row();
        const double own = strongest[row];
        u32 count = 0;
        FOR_SHARE(e, a, row, is_row) {
            const u32 j = a_columns[e];
            const double value = a_values[e];
            if (j >= rows || j == row || !is_strong(value, own) || !is_strong(value, strongest[j])) continue;
            listed[atomic_add(end, 1u)] = j;
            count++;
        }
        FOLD_ROW(count, PLUS);
        const u32 key = count ? priority(row, do_links_count ? count : 0) : KEY_OUT;
        if (is_row && lane == 0) counts[row] = count, keys[row] = key;
    }
}

// Closes the gaps between those lists.
KERNEL pack_links(u32 rows, u32 shift, IN(u32) a_offsets LENGTH(rows + 1), IN(u32) starts LENGTH(rows), IN(u32) listed,
                  OUT(u32) links) {
    FOR_ROWS(row, rows, shift, a) {
        const u32 gap = starts[row] - a_offsets[row];
        FOR_SHARE(e, a, row, is_row) links[e] = listed[e + gap];
    }
}

// `nearby` starts as zeros, and gets the largest key within one link, plus one unless that is a root's.
// A row that sees a root, or only rows that are out, will see nothing else in later rounds.
KERNEL spread_keys(u32 rows, u32 shift, IN(u32) a_offsets, IN(u32) links, IN(u32) keys LENGTH(rows),
                   OUT(u32) nearby LENGTH(rows)) {
    TEAM(row, rows, shift);
    const bool is_open = is_row && nearby[row] != KEY_ROOT && nearby[row] != KEY_OUT + 1;
    if (!any_team(is_open)) return;
    u32 top = keys[row];
    FOR_SHARE(e, a, row, is_open) top = max(top, keys[links[e]]);
    FOLD_TEAM(top, max);
    if (is_open && lane == 0) nearby[row] = top == KEY_ROOT ? top : top + 1;
}

KERNEL decide_keys(u32 rows, u32 shift, IN(u32) a_offsets, IN(u32) links, IN(u32) nearby LENGTH(rows),
                   OUT(u32) keys LENGTH(rows), GLOBAL u32* any_open) {
    TEAM(row, rows, shift);
    const u32 key = is_row ? keys[row] : KEY_OUT;
    const bool is_open = key != KEY_ROOT && key != KEY_OUT;
    if (!any_team(is_open)) return;
    u32 top = nearby[row];
    FOR_SHARE(e, a, row, is_open && top != KEY_ROOT) top = max(top, nearby[links[e]]);
    FOLD_TEAM(top, max);
    if (!is_open || lane > 0) return;
    if (top == KEY_ROOT) keys[row] = KEY_OUT;
    else if (top == key + 1) keys[row] = KEY_ROOT;
    else if (any_open) *any_open = 1;
}

KERNEL label_cores(u32 rows, u32 shift, IN(u32) a_offsets, IN(u32) links, IN(u32) keys LENGTH(rows),
                   OUT(u32) labels LENGTH(rows)) {
    TEAM(row, rows, shift);
    u32 label = keys[row] == KEY_ROOT ? row : NONE;
    FOR_SHARE(e, a, row, is_row && label == NONE) label = min(label, keys[links[e]] == KEY_ROOT ? links[e] : NONE);
    FOLD_TEAM(label, min);
    if (is_row && lane == 0) labels[row] = label;
}

KERNEL spread_labels(u32 rows, u32 shift, CSR(a), IN(double) strongest LENGTH(rows), IN(u32) labels LENGTH(rows),
                     OUT(u32) spread LENGTH(rows)) {
    FOR_ROWS(row, rows, shift, a) {
        const bool is_open = is_row && labels[row] == NONE;
        const double own = is_open ? strongest[row] : 0;
        double best = 0;
        u32 entry = NONE;
        FOR_SHARE(e, a, row, is_open) {
            const u32 j = a_columns[e], label = labels[min(j, rows - 1)];
            const double value = a_values[e];
            if (j < rows && label != NONE && value < best && is_strong(value, own)) best = value, entry = e;
        }
        // Of equally strong entries the first wins.
        double overall = best;
        FOLD_ROW(overall, fmin);
        if (best != overall) entry = NONE;
        FOLD_ROW(entry, min);
        if (is_row && lane == 0) spread[row] = labels[entry == NONE ? row : a_columns[entry]];
    }
}

FUNCTION u32 root_of(IN(double) strongest, IN(u32) labels, u32 row) {
    return labels[row] == NONE && strongest[row] > 0 ? row : labels[row];
}

KERNEL flag_roots(u32 rows, IN(double) strongest, IN(u32) labels, OUT(u32) flags LENGTH(rows)) {
    ITEM(row, rows);
    flags[row] = root_of(strongest, labels, row) == row;
}

KERNEL number_aggregates(u32 rows, IN(double) strongest, IN(u32) labels, IN(u32) numbers,
                         OUT(u32) aggregates LENGTH(rows)) {
    ITEM(row, rows);
    const u32 root = root_of(strongest, labels, row);
    aggregates[row] = root == NONE ? NONE : numbers[root];
}

// The aggregate that an entry of the filtered matrix falls in, or NONE for one that goes with the diagonal.
FUNCTION u32 target_of(u32 aggregate, double value, double strongest) {
    return is_strong(value, strongest) ? aggregate : NONE;
}

// A row of P, one aggregate after another in ascending order; unless it `fills`, it only counts
// them. A lane holds its first entries in registers, and reads any others again for each.
#define HELD 8
FUNCTION void prolongation_row(u32 rows, u32 shift, CSR(a), IN(double) strongest, IN(u32) aggregates, u32 longest,
                               IN(double) diagonals, IN(double) sums, double omega, OUT(u32) counts, IN(u32) offsets,
                               OUT(u32) columns, OUT(double) values, bool fills) {
    TEAM(row, rows, shift);
    const u32 own = is_row ? aggregates[row] : NONE;
    const bool is_smoothed = own != NONE && a_offsets[row + 1] - a_offsets[row] <= longest;
    const u32 first = a_offsets[row] + lane, end = is_smoothed ? a_offsets[row + 1] : 0;
    const double top = strongest[row];
    u32 targets[HELD];
    double held[HELD], kept = 0;
    for (u32 k = 0; k < HELD; k++) {
        targets[k] = first + k * lanes < end ? a_columns[first + k * lanes] : row;
        held[k] = first + k * lanes < end ? a_values[first + k * lanes] : 0;
    }
    for (u32 k = 0; k < HELD; k++) {
        targets[k] = target_of(aggregates[targets[k]], held[k], top);
        if (targets[k] != NONE) kept += held[k];
    }
    for (u32 e = first + HELD * lanes; fills && e < end; e += lanes)
        if (target_of(aggregates[a_columns[e]], a_values[e], top) != NONE) kept += a_values[e];
    if (fills) FOLD_TEAM(kept, PLUS);
    const double diagonal = fills && is_smoothed ? diagonals[row] : 0, filtered = fills ? sums[row] - kept : 0;
    const double weight = diagonal > 0 ? -omega / fmax(filtered, MIN_DIAGONAL * diagonal) : 0;

    u32 place = fills ? offsets[row] : 0;
    // The first trip only finds the lowest aggregate.
    for (u32 current = NONE, lowest = 0;;) {
        u32 next = own >= lowest ? own : NONE;
        double sum = 0;
        for (u32 k = 0; k < HELD; k++) {
            if (targets[k] == current) sum += held[k];
            if (targets[k] >= lowest) next = min(next, targets[k]);
        }
        for (u32 e = first + HELD * lanes; e < end; e += lanes) {
            const u32 target = target_of(aggregates[a_columns[e]], a_values[e], top);
            if (target == current) sum += a_values[e];
            if (target >= lowest) next = min(next, target);
        }
        FOLD_TEAM(next, min);
        if (fills) FOLD_TEAM(sum, PLUS);
        if (fills && current != NONE && lane == 0) {
            columns[place] = current;
            values[place] = current == own ? 1 + weight * (sum + filtered) : weight * sum;
        }
        place += current != NONE;
        current = next;
        lowest = next == NONE ? NONE : next + 1;
        if (!any_team(current != NONE)) break;
    }
    if (!fills && is_row && lane == 0) counts[row] = place;
}

KERNEL count_prolongation(u32 rows, u32 shift, CSR(a), IN(double) strongest, IN(u32) aggregates, u32 longest,
                          OUT(u32) counts) {
    prolongation_row(rows, shift, a_offsets, a_columns, a_values, strongest, aggregates, longest, 0, 0, 0, counts, 0, 0,
                     0, false);
}

KERNEL fill_prolongation(u32 rows, u32 shift, CSR(a), IN(double) strongest, IN(u32) aggregates, u32 longest,
                         IN(double) diagonals LENGTH(rows), IN(double) sums LENGTH(rows), double omega, IN(u32) offsets,
                         OUT(u32) columns, OUT(double) values) {
    prolongation_row(rows, shift, a_offsets, a_columns, a_values, strongest, aggregates, longest, diagonals, sums,
                     omega, 0, offsets, columns, values, true);
}

KERNEL note_strengths(u32 rows, u32 shift, CSR(a), IN(double) inverse LENGTH(rows), IN(double) strongest LENGTH(rows),
                      IN(double) sums LENGTH(rows), double least_sum, OUT(u8) strengths) {
    FOR_ROWS(row, rows, shift, a) {
        const double sum = sums[row] * inverse[row], top = strongest[row], own = sum >= least_sum ? fmin(sum, 1.0) : 0;
        FOR_SHARE(e, a, row, is_row)
            strengths[e] = WHOLE * (a_columns[e] == row ? own : is_strong(a_values[e], top) ? -a_values[e] / top : 0);
    }
}

KERNEL count_weakened(u32 rows, u32 shift, CSR(a), IN(double) inverse LENGTH(rows), IN(double) strongest LENGTH(rows),
                      IN(double) sums LENGTH(rows), IN(u8) strengths, GLOBAL u32* count) {
    FOR_ROWS(row, rows, shift, a) {
        const double least = strongest[row] * (WEAKENED / WHOLE);
        u32 own = 0, is_loose = 0;
        FOR_SHARE(e, a, row, is_row) {
            const double value = a_values[e];
            if (a_columns[e] == row) own = strengths[e];
            else is_loose |= strengths[e] > 0 && !(value < 0 && -value >= least * strengths[e]);
        }
        is_loose |= own > 0 && sums[row] * inverse[row] < WEAKENED / WHOLE * own;
        FOLD_ROW(is_loose, max);
        if (is_loose && lane == 0) atomic_add(count, 1u);
    }
}
