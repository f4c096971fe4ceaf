// Looking at a square matrix, and scaling its rows. `linalg/src/classify.rs` tells what each result means.

#define SUMS (KINDS + 2)
#define TOTALS (SUMS + 4)

FUNCTION double skew_weight(u64 row, u64 column) {
    const u32 key = (u32)min(row, column) * 0x9e3779b1u + (u32)max(row, column);
    const double weight = scramble(key) * (1.0 / (1 << 30));
    return row > column ? weight : row < column ? -weight : 0;
}

// Each group takes every so-manyth run of rows, and leaves one tally.
KERNEL classify_rows(u32 rows, u32 shift, CSR(a), u64 first, IN(u64) ghost_ids, IN(double) scale, double fixed_share,
              double balanced_share, OUT(u32) kinds, OUT(double) sizes, OUT(double) tallies) {
    SHARED double scratch[TOTALS][GROUP_SIZE];
    for (u32 k = 0; k < TOTALS; k++) scratch[k][MEMBER] = 0;
    u32 counts[KINDS] = {0};
    for (u64 run = (u64)GROUP * MEMBERS; run >> shift < rows; run += THREADS) FOR_ROWS_FROM(run, row, rows, shift, a) {
        double diagonal = 0, others = 0, sum = 0, bound = 0, skew = 0;
        u32 earlier = 0;
        FOR_SHARE(e, a, row, is_row) {
            const u32 column = a_columns[e];
            const u64 id = column < rows ? first + column : ghost_ids[column - rows];
            const double value = a_values[e], scaled = scale ? value * scale[column] : value;
            if (column == row) diagonal = value;
            else others += fabs(value);
            sum += scaled;
            bound += fabs(scaled);
            skew += skew_weight(first + row, id) * (scale ? value * sqrt(fabs(scale[row] * scale[column])) : value);
            earlier += value != 0 && id < first + row;
        }
        FOLD_ROW(diagonal, PLUS);
        FOLD_ROW(others, PLUS);
        FOLD_ROW(sum, PLUS);
        FOLD_ROW(bound, PLUS);
        FOLD_ROW(skew, PLUS);
        FOLD_ROW(earlier, PLUS);
        if (is_row && lane == 0) {
            const bool is_fixed = diagonal != 0 && others <= fixed_share * fabs(diagonal);
            const double whole = fabs(diagonal) + others, size = is_fixed ? fabs(diagonal) : whole;
            u32 kind = whole == 0 ? EMPTY : is_fixed ? FIXED : diagonal == 0 ? ZERO_DIAGONAL : diagonal < 0 ? NEGATIVE : POSITIVE;
            if (is_fixed && (others > 0 || diagonal < 0)) kind |= PENALTY;
            if (others > 2 * fabs(diagonal)) kind |= WEAK;
            if (fabs(sum) <= balanced_share * bound) kind |= earlier ? BALANCED : BALANCED | LEADING;
            else if (sum < 0) kind |= NEGATIVE_SUM;
            if (!isfinite(whole)) kind |= NOT_FINITE;
            kinds[row] = kind;
            sizes[row] = diagonal < 0 ? -size : size;
            for (u32 bit = 0; bit < KINDS; bit++) counts[bit] += kind >> bit & 1;
            scratch[KINDS][MEMBER] += skew;
            scratch[KINDS + 1][MEMBER] += skew * skew;
            const u32 top = SUMS + 2 * is_fixed;
            scratch[top][MEMBER] = fmax(scratch[top][MEMBER], size);
            scratch[top + 1][MEMBER] = fmax(scratch[top + 1][MEMBER], 1 / size);
        }
    }
    for (u32 bit = 0; bit < KINDS; bit++) scratch[bit][MEMBER] = counts[bit];
    sync_group();
    if (MEMBER < TOTALS) {
        double total = 0;
        for (u32 other = 0; other < GROUP_SIZE; other++) {
            const double part = scratch[MEMBER][(other + MEMBER) % GROUP_SIZE];
            total = MEMBER < SUMS ? total + part : fmax(total, part);
        }
        tallies[GROUP * TOTALS + MEMBER] = total;
    }
}

// A group for each number of a tally.
KERNEL join_tallies(u32 count, IN(double) tallies, OUT(double) joined) {
    SHARED double scratch[GROUP_SIZE];
#define JOIN(a, b) (GROUP < SUMS ? (a) + (b) : fmax(a, b))
    double total = 0;
    for (u32 k = MEMBER; k < count; k += MEMBERS) total = JOIN(total, tallies[k * TOTALS + GROUP]);
    FOLD_GROUP(total, scratch, JOIN);
    if (MEMBER == 0) joined[GROUP] = total;
}

KERNEL row_factors(u32 rows, IN(u32) kinds LENGTH(rows), IN(double) sizes LENGTH(rows), u32 wanted, u32 power,
                   u32 with_sign, OUT(double) factors LENGTH(rows)) {
    ITEM(row, rows);
    const double size = fabs(sizes[row]), sign = (kinds[row] & with_sign) && sizes[row] < 0 ? -1 : 1;
    factors[row] = kinds[row] & wanted ? sign / (power == 0 ? 1 : power == 1 ? size : size * size) : 0;
}

KERNEL scale_and_eliminate(u32 rows, u32 shift, CSR(a), IN(double) factors LENGTH(rows), double diagonal,
                           OUT(u32) columns, OUT(double) values) {
    FOR_ROWS(row, rows, shift, a) {
        const double factor = factors[row];
        u32 moved = ~0u, nearest = ~0u;
        FOR_SHARE(e, a, row, is_row && factor == 0) {
            const u32 distance = max(a_columns[e], row) - min(a_columns[e], row);
            if (distance < nearest) nearest = distance, moved = e;
        }
        u32 overall = nearest;
        FOLD_ROW(overall, min);
        if (nearest != overall) moved = ~0u;
        FOLD_ROW(moved, min);
        FOR_SHARE(e, a, row, is_row) {
            columns[e] = e == moved ? row : a_columns[e];
            values[e] = e == moved ? diagonal : factors[a_columns[e]] == 0 ? 0 : factor * a_values[e];
        }
    }
}

// Pieces are found by union-find. A row's parent is smaller than itself, so a piece ends up under its
// first row in whatever order the threads run, and no thread waits for another. Two rounds of hooking join
// most of a piece, after which the others need only be compared (Sutton, Ben-Nun and Barak, IPDPS 2018).

FUNCTION u32 root_of(volatile GLOBAL u32* parents, u32 row) {
    for (;;) {
        const u32 parent = parents[row], grandparent = parents[parent];
        if (parent == grandparent) return parent;
        parents[row] = grandparent;
        row = grandparent;
    }
}

FUNCTION void join(GLOBAL u32* parents, u32 own, u32 other) {
    own = root_of(parents, own);
    while ((other = root_of(parents, other)) != own) {
        const u32 low = min(own, other), high = max(own, other);
        const u32 found = atomic_cmpxchg(parents + high, high, low);
        own = low;
        if (found == high) break;
        other = found;
    }
}

KERNEL first_links(u32 rows, CSR(a), OUT(u32) parents LENGTH(rows)) {
    ITEM(row, rows);
    const u32 e = a_offsets[row];
    parents[row] = e < a_offsets[row + 1] && a_values[e] != 0 ? min(row, a_columns[e]) : row;
}

// The label that entry `e` links a row to, which is its `own` if the entry is zero or a ghost's.
FUNCTION u32 linked_label(u32 rows, IN(u32) a_columns, IN(double) a_values, IN(u32) labels, u32 e, u32 own) {
    const u32 other = a_columns[e] < rows ? labels[a_columns[e]] : own;
    return other != own && a_values[e] != 0 ? other : own;
}

// Hangs each root under the lowest one that its rows have a link to.
KERNEL hook(u32 rows, u32 shift, CSR(a), IN(u32) labels LENGTH(rows), GLOBAL u32* parents) {
    FOR_ROWS(row, rows, shift, a) {
        const u32 own = labels[row];
        u32 lowest = own;
        FOR_SHARE(e, a, row, is_row) lowest = min(lowest, linked_label(rows, a_columns, a_values, labels, e, own));
        FOLD_ROW(lowest, min);
        if (lane == 0 && lowest < own && lowest < parents[own]) atomic_min(parents + own, lowest);
    }
}

KERNEL find_roots(u32 rows, GLOBAL u32* parents, OUT(u32) labels LENGTH(rows)) {
    ITEM(row, rows);
    labels[row] = root_of(parents, row);
}

KERNEL unite(u32 rows, u32 shift, CSR(a), IN(u32) labels LENGTH(rows), GLOBAL u32* parents) {
    FOR_ROWS(row, rows, shift, a) {
        const u32 own = labels[row];
        u32 joined = own;
        FOR_SHARE(e, a, row, is_row) {
            const u32 other = linked_label(rows, a_columns, a_values, labels, e, own);
            if (other != own && other != joined) join(parents, own, joined = other);
        }
    }
}

KERNEL hold_pieces(u32 rows, GLOBAL u32* parents, IN(u32) kinds LENGTH(rows), OUT(u32) labels LENGTH(rows),
                   GLOBAL u32* is_held) {
    ITEM(row, rows);
    labels[row] = root_of(parents, row);
    if (!(kinds[row] & BALANCED)) is_held[labels[row]] = 1;
}

KERNEL drop_held(u32 rows, IN(u32) is_held, OUT(u32) labels LENGTH(rows), GLOBAL u32* any_floats) {
    ITEM(row, rows);
    if (is_held[labels[row]]) labels[row] = NONE;
    else if (labels[row] == row) *any_floats = 1;
}

KERNEL compare(u32 count, IN(u32) x LENGTH(count), IN(u32) y LENGTH(count), GLOBAL u32* any_differs) {
    ITEM(i, count);
    if (x[i] != y[i]) *any_differs = 1;
}
