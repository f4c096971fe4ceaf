// The fixed kernels of assembly: sums over the points of a cell, and the pattern of the cells' matrices.

// A thread sums TILE_ROWS entries in one column of a block. Without `places`, the cells' matrices follow each other.
KERNEL add_block(u32 cells, u32 points, u32 first, IN(u32) places LENGTH(first + cells), IN(double) outputs, u32 count,
                 IN(u32) products LENGTH(3 * count), u32 tests, IN(double) test, u32 trials, IN(double) trial, u64 start,
                 u32 stride, u32 row_length, OUT(double) values) {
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
    const u64 matrix = start + (u64)(places ? places[first + cell] : first + cell) * stride;
    for (u32 k = 0; k < TILE_ROWS; k++) {
        if (top + k < tests) values[matrix + (u64)(top + k) * row_length + column] += sums[k];
    }
}

KERNEL tile(u32 length, u32 repeats, IN(u32) pattern LENGTH(length), u32 first, u32 stride, u32 at,
            OUT(u32) indices LENGTH(at + length * repeats)) {
    ITEM(k, (u64)length * repeats);
    indices[(u64)at + k] = first + k / length * stride + pattern[k % length];
}
