// The steps of smoothed aggregation, a thread to a row. `AggregationOps` defines each.

FUNCTION bool is_strong(double value, double strongest) { return value < 0 && -value >= STRENGTH * strongest; }

FUNCTION u32 largest_linked(IN(u32) a_offsets, IN(u32) links, GLOBAL const u32* values, u32 row) {
    u32 top = values[row];
    _Pragma("unroll 4") FOR_ENTRIES(e, a, row) top = max(top, values[links[e]]);
    return top;
}

KERNEL mutual_links(u32 rows, CSR(a), IN(double) strongest, OUT(u32) links, OUT(u32) keys) {
    ITEM(row, rows);
    const double own = strongest[row];
    bool is_linked = false;
    FOR_ENTRIES(e, a, row) {
        const u32 j = a_columns[e];
        const bool is_mutual = j < rows && is_strong(a_values[e], fmax(own, strongest[j]));
        links[e] = is_mutual ? j : row;
        is_linked |= is_mutual && j != row;
    }
    keys[row] = is_linked ? scramble(row) + 1 : KEY_OUT;
}

// A row that sees a root, or only rows that are out, will see nothing else in later rounds.
KERNEL spread_keys(u32 rows, IN(u32) a_offsets, IN(u32) links, IN(u32) keys, OUT(u32) nearby) {
    ITEM(row, rows);
    if (nearby[row] == KEY_ROOT || nearby[row] == KEY_OUT + 1) return;
    const u32 top = largest_linked(a_offsets, links, keys, row);
    nearby[row] = top == KEY_ROOT ? top : top + 1;
}

KERNEL decide_keys(u32 rows, IN(u32) a_offsets, IN(u32) links, IN(u32) nearby, OUT(u32) keys, GLOBAL u32* any_open) {
    ITEM(row, rows);
    const u32 key = keys[row];
    if (key == KEY_ROOT || key == KEY_OUT) return;
    const u32 top = nearby[row] == KEY_ROOT ? KEY_ROOT : largest_linked(a_offsets, links, nearby, row);
    if (top == KEY_ROOT) keys[row] = KEY_OUT;
    else if (top == key + 1) keys[row] = KEY_ROOT;
    else if (any_open) *any_open = 1;
}

KERNEL label_cores(u32 rows, IN(u32) a_offsets, IN(u32) links, IN(u32) keys, OUT(u32) labels) {
    ITEM(row, rows);
    u32 label = keys[row] == KEY_ROOT ? row : NONE;
    FOR_ENTRIES(e, a, row) {
        const u32 j = links[e];
        if (keys[j] == KEY_ROOT && label == NONE) label = j;
    }
    labels[row] = label;
}

KERNEL spread_labels(u32 rows, CSR(a), IN(double) strongest, IN(u32) labels, OUT(u32) spread) {
    ITEM(row, rows);
    u32 label = labels[row];
    double best = 0;
    if (label == NONE) FOR_ENTRIES(e, a, row) {
        const u32 j = a_columns[e];
        const double value = a_values[e];
        if (j < rows && value < best && is_strong(value, strongest[row]) && labels[j] != NONE) {
            label = labels[j];
            best = value;
        }
    }
    spread[row] = label;
}

FUNCTION u32 root_of(IN(double) strongest, IN(u32) labels, u32 row) {
    return labels[row] == NONE && strongest[row] > 0 ? row : labels[row];
}

KERNEL flag_roots(u32 rows, IN(double) strongest, IN(u32) labels, OUT(u32) flags) {
    ITEM(row, rows);
    flags[row] = root_of(strongest, labels, row) == row;
}

KERNEL number_aggregates(u32 rows, IN(double) strongest, IN(u32) labels, IN(u32) numbers, OUT(u32) aggregates) {
    ITEM(row, rows);
    const u32 root = root_of(strongest, labels, row);
    aggregates[row] = root == NONE ? NONE : numbers[root];
}

// Without `offsets` it counts each row's entries; with them it writes the entries.
// All loops over the held aggregates unroll, which keeps these in registers.
KERNEL smooth_prolongation(u32 rows, CSR(a), IN(double) strongest, IN(u32) aggregates, double omega,
                           OUT(u32) counts, IN(u32) offsets, OUT(u32) columns, OUT(double) values) {
    ITEM(row, rows);
    u32 held[MAX_INTERPOLANTS], count = aggregates[row] != NONE;
    double sums[MAX_INTERPOLANTS], diagonal = 0, lumped = 0;
    for (u32 k = 0; k < MAX_INTERPOLANTS; k++) held[k] = NONE, sums[k] = 0;
    held[0] = aggregates[row];

    if (count > 0) FOR_ENTRIES(e, a, row) {
        const u32 j = a_columns[e];
        const double value = a_values[e];
        const u32 aggregate = j != row && is_strong(value, strongest[row]) ? aggregates[j] : NONE;
        if (j == row) diagonal = value;
        else if (aggregate == NONE) lumped += value;
        else {
            u32 place = count;
            for (u32 k = 0; k < MAX_INTERPOLANTS; k++) place = held[k] == aggregate ? k : place;
            if (place == MAX_INTERPOLANTS) place = 0;
            for (u32 k = 0; k < MAX_INTERPOLANTS; k++) {
                if (k == place && k == count) held[k] = aggregate;
                if (k == place) sums[k] += value;
            }
            count += place == count;
        }
    }
    if (!offsets) {
        counts[row] = count;
        return;
    }

    const double filtered = diagonal + lumped;
    const double weight = diagonal > 0 ? -omega / fmax(filtered, MIN_DIAGONAL * diagonal) : 0;
    sums[0] += filtered;
    for (u32 k = 0; k < MAX_INTERPOLANTS; k++) {
        u32 place = offsets[row];
        for (u32 other = 0; other < MAX_INTERPOLANTS; other++) place += held[other] < held[k];
        if (k < count) {
            columns[place] = held[k];
            values[place] = weight * sums[k] + (k == 0);
        }
    }
}
