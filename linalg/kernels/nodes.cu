// The steps of aggregation for systems. `NodeOps` defines each.

// From `vectors`, one after another, or from `coordinates`, or from neither.
KERNEL near_null(u32 rows, u32 block, u32 count, IN(double) vectors LENGTH(rows * count),
                 IN(double) coordinates LENGTH(rows), OUT(double) values LENGTH(rows * count)) {
    ITEM(row, rows);
    const u32 own = row % block;
    for (u32 k = 0; k < count; k++) {
        double value = own == k;
        if (vectors) {
            value = vectors[(u64)k * rows + row];
        } else if (k >= block) {
            const u32 from = k - block, to = (k + 1) % block;
            value = own == to ? coordinates[row - own + from] : own == from ? -coordinates[row - own + to] : 0;
        }
        values[(u64)row * count + k] = value;
    }
}

KERNEL node_graph(u32 rows, u32 shift, CSR(a), IN(double) inverse LENGTH(rows), u32 block, OUT(u32) offsets,
                  OUT(u32) columns, OUT(double) values) {
    FOR_ROWS(row, rows, shift, a) {
        const double scale = sqrt(inverse[row]);
        FOR_SHARE(e, a, row, is_row) {
            const u32 j = a_columns[e];
            columns[e] = (j < rows ? j : row) / block;
            values[e] = j < rows ? -fabs(a_values[e]) * (scale * sqrt(inverse[j])) : 0;
        }
        if (is_row && lane == 0 && (row + 1) % block == 0) offsets[(row + 1) / block] = a_offsets[row + 1];
    }
}

KERNEL membership(u32 rows, IN(u32) aggregates, u32 spare, IN(double) radius LENGTH(rows), u32 block,
                  OUT(u32) offsets LENGTH(rows + 1), OUT(u32) columns LENGTH(rows), OUT(double) values LENGTH(rows)) {
    ITEM(row, rows);
    offsets[row + 1] = row + 1;
    columns[row] = radius[row] > 1 ? min(aggregates[row / block], spare) : spare;
    values[row] = 1;
}

// A team takes an aggregate. A lane touches the same members in every vector, so only sums are shared.
#define FOR_MEMBERS(i) for (u32 i = lane; i < length; i += lanes)
#define DOT(sum, x, y)                  \
    double sum = 0;                     \
    FOR_MEMBERS(i) sum += x[i] * y[i]; \
    FOLD_TEAM(sum, PLUS)
KERNEL orthonormalize(u32 aggregates, u32 shift, IN(u32) starts LENGTH(aggregates + 1), IN(u32) members,
                      IN(double) vectors, u32 count, OUT(u32) offsets, OUT(u32) columns, GLOBAL double* values,
                      GLOBAL double* coarse) {
    TEAM(aggregate, aggregates, shift);
    const u32 start = starts[aggregate], length = is_row ? starts[aggregate + 1] - start : 0;
    const bool writes = is_row && lane == 0;
    GLOBAL double* r = coarse + (u64)aggregate * count * count;
    for (u32 k = 0; k < count; k++) {
        const u32 first = start * count + k * length;
        GLOBAL double* own = values + first;
        FOR_MEMBERS(i) {
            columns[first + i] = members[start + i];
            own[i] = vectors[(u64)members[start + i] * count + k];
        }
        DOT(before, own, own);
        for (u32 step = 0; step < 2 * k; step++) {
            GLOBAL const double* q = values + start * count + step % k * length;
            DOT(share, q, own);
            FOR_MEMBERS(i) own[i] -= share * q[i];
            if (writes) r[step % k * count + k] += share;
        }
        DOT(after, own, own);
        const double norm = sqrt(after) > DEPENDENT * sqrt(before) ? sqrt(after) : 0;
        FOR_MEMBERS(i) own[i] = norm > 0 ? own[i] / norm : 0;
        if (writes) r[k * count + k] = norm, offsets[aggregate * count + k + 1] = first + length;
    }
}

KERNEL count_jacobi_step(u32 rows, IN(u32) a_offsets LENGTH(rows + 1), u32 longest, OUT(u32) counts LENGTH(rows)) {
    ITEM(row, rows);
    const u32 length = a_offsets[row + 1] - a_offsets[row];
    counts[row] = length > longest ? 1 : length;
}

KERNEL fill_jacobi_step(u32 rows, u32 shift, CSR(a), IN(double) inverse LENGTH(rows), double omega, u32 longest,
                        IN(u32) offsets LENGTH(rows), OUT(u32) columns, OUT(double) values) {
    TEAM(row, rows, shift);
    const u32 from = a_offsets[row], to = offsets[row];
    const bool is_long = a_offsets[row + 1] - from > longest;
    const double weight = omega * inverse[row];
    FOR_SHARE(e, a, row, is_row && !is_long) {
        columns[e - from + to] = a_columns[e];
        values[e - from + to] = (a_columns[e] == row) - weight * a_values[e];
    }
    if (is_row && is_long && lane == 0) columns[to] = row, values[to] = 1;
}
