// The fixed kernels of assembly: sums over the points of a cell, and from the cells into the rows of the slots.

// A thread sums TILE_ROWS entries in one column of a block. Without `places`, the cells' matrices follow each other.
KERNEL add_block(u32 cells, u32 points, u32 first, IN(u32) places LENGTH(first + cells), u32 first_place,
                 IN(double) outputs, u32 count, IN(u32) products LENGTH(3 * count), u32 tests, IN(double) test,
                 u32 trials, IN(double) trial, u64 start, u32 stride, u32 row_length, OUT(double) values) {
    const u32 tiles = (tests + TILE_ROWS - 1) / TILE_ROWS;
    ITEM(item, (u64)cells * tiles * trials);
    const u32 column = item % trials, top = item / trials % tiles * TILE_ROWS, cell = item / (trials * tiles);
    double sums[TILE_ROWS];
    for (u32 k = 0; k < TILE_ROWS; k++) sums[k] = 0;
    for (u32 product = 0; product < count; product++) {
        IN(double) left = test + products[3 * product] * points * tests;
        IN(double) right = trial + products[3 * product + 1] * points * trials + column;
        IN(double) output = outputs + ((u64)products[3 * product + 2] * cells + cell) * points;
        for (u32 point = 0; point < points; point++) {
            const double factor = output[point] * right[point * trials];
            for (u32 k = 0; k < TILE_ROWS; k++) sums[k] += left[point * tests + min(top + k, tests - 1)] * factor;
        }
    }
    const u64 matrix = start + (u64)(places ? places[first + cell] - first_place : first + cell) * stride;
    for (u32 k = 0; k < TILE_ROWS; k++) {
        if (top + k < tests) values[matrix + (u64)(top + k) * row_length + column] += sums[k];
    }
}

KERNEL tile(u32 length, u32 repeats, IN(u32) pattern LENGTH(length), u32 first, u32 stride, u32 at,
            OUT(u32) indices LENGTH(at + length * repeats)) {
    ITEM(k, (u64)length * repeats);
    indices[(u64)at + k] = first + k / length * stride + pattern[k % length];
}

// The rows of L from `first` to `end` are those of some cells, each with so many `functions`.
KERNEL gather_cells(u32 first, u32 end, u32 functions, u32 copies, CSR(l), IN(double) slots,
                    OUT(double) cells LENGTH(end * copies)) {
    ITEM(item, (u64)(end - first) * copies);
    const u32 copy = item / functions % copies;
    const u32 row = first + item / (functions * copies) * functions + item % functions;
    double sum = 0;
    FOR_ENTRIES(e, l, row) sum += l_values[e] * slots[(u64)l_columns[e] * copies + copy];
    cells[(u64)first * copies + item] = sum;
}

KERNEL scatter_cells(u32 count, u32 first, u32 end, u32 functions, u32 copies, CSR(lt),
                     IN(double) cells LENGTH(end * copies), OUT(double) slots LENGTH(count * copies)) {
    ITEM(item, (u64)count * copies);
    double sum = slots[item];
    FOR_ENTRIES(e, lt, item / copies) {
        const u32 row = lt_columns[e], i = (row - first) % functions;
        if (row < first || row >= end) continue;
        sum += lt_values[e] * cells[(u64)(row - i) * copies + item % copies * functions + i];
    }
    slots[item] = sum;
}

// A thread takes one row of a matrix, in which each of a slot's neighbours has an entry for each of `count` copies. The
// `table` tells where the trial copies of each test copy start and the last one's end, and then lists those.
#define MATRIX_ROW(row)                                                                                   \
    ITEM(row, (u64)slots * copies);                                                                       \
    const u32 slot = row / copies, before = table[row % copies], count = table[row % copies + 1] - before; \
    const u32 length = offsets[slot + 1] - offsets[slot], start = offsets[slot] * table[copies] + before * length; \
    IN(u32) coupled = table + copies + 1 + before;                                                        \
    IN(u32) near = neighbours + offsets[slot]

KERNEL lay_out(u32 slots, u32 copies, u32 width, IN(u32) table, IN(u32) offsets LENGTH(slots + 1), IN(u32) neighbours,
               IN(double) mask LENGTH(slots * copies), OUT(u32) ends LENGTH(slots * copies + 1), OUT(u32) columns,
               OUT(double) values) {
    MATRIX_ROW(row);
    const bool is_one = mask && mask[row] == 0;
    for (u32 k = 0; k < length * count; k++) {
        const u32 column = near[k / count] * width + coupled[k % count];
        columns[(u64)start + k] = column;
        values[(u64)start + k] = is_one && column == row;
    }
    ends[row + 1] = start + length * count;
}

// The cells are the rows of the first field's L from `first` to `end`, and those of the second's from `first_trial` on.
KERNEL add_rows(u32 slots, u32 copies, u32 width, IN(u32) table, IN(u32) offsets LENGTH(slots + 1), IN(u32) neighbours,
                IN(double) row_mask LENGTH(slots * copies), IN(double) column_mask, u32 first, u32 end, u32 tests,
                CSR(lt), u32 first_trial, u32 trials, CSR(l), IN(double) cells, OUT(double) values) {
    MATRIX_ROW(row);
    if (row_mask && row_mask[row] == 0) return;
    FOR_ENTRIES(e, lt, slot) {
        if (lt_columns[e] < first || lt_columns[e] >= end) continue;
        const u32 cell = (lt_columns[e] - first) / tests, i = (lt_columns[e] - first) % tests;
        IN(double) given = cells + (((u64)cell * table[copies] + before) * tests + i * count) * trials;
        for (u32 j = 0; j < trials; j++) {
            FOR_ENTRIES(f, l, first_trial + cell * trials + j) {
                const u32 other = l_columns[f];
                u32 low = 0;
                for (u32 high = length; low < high;) {
                    const u32 middle = (low + high) / 2;
                    if (near[middle] < other) low = middle + 1; else high = middle;
                }
                for (u32 k = 0; k < count; k++) {
                    if (column_mask && column_mask[other * width + coupled[k]] == 0) continue;
                    values[(u64)start + low * count + k] += lt_values[e] * l_values[f] * given[k * trials + j];
                }
            }
        }
    }
}
