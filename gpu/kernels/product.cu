// Sliced ELL matrices with values of type T, and their product with WIDTH vectors of type X.
//
// A slice is SLICE threads: SLICE >> shift rows, each with a team of 1 << shift. Thread t of a
// slice finds its n-th entry at (slices[slice] + n) * SLICE + t, so all loads are coalesced.

#define BATCH 4

KERNEL measure_slices(u32 count, u32 rows, u32 shift, IN(u32) offsets, OUT(u32) depths) {
    ITEM(slice, count);
    const u32 first = slice * (SLICE >> shift), end = min(rows, first + (SLICE >> shift));
    u32 longest = 0;
    for (u32 row = first; row < end; row++) longest = max(longest, offsets[row + 1] - offsets[row]);
    depths[slice] = (longest + (1 << shift) - 1) >> shift;
}

// Padding and ghost entries become zeros in column 0.
KERNEL fill_slices(u32 count, u32 rows, u32 shift, CSR(a), u32 owned, IN(double) row_factors,
                   u32 row_group, IN(double) column_factors, IN(u32) slices, OUT(u32) columns,
                   OUT(T) values) {
    if (THREAD / SLICE >= count) return;
    const u32 slice = THREAD / SLICE, row = THREAD >> shift;
    const u32 end = row < rows ? a_offsets[row + 1] : 0;
    const double row_factor = row < rows && row_factors ? row_factors[row / row_group] : 1;
    u32 e = row < rows ? a_offsets[row] + (MEMBER & ((1 << shift) - 1)) : 0;
    _Pragma("unroll 4") for (u32 n = slices[slice], last = slices[slice + 1]; n < last; n++, e += 1 << shift) {
        const u32 column = e < end ? a_columns[e] : owned;
        const u64 place = (u64)n * SLICE + MEMBER % SLICE;
        columns[place] = column < owned ? column : 0;
        values[place] = column < owned ? row_factor * a_values[e] * (column_factors ? column_factors[column] : 1) : 0;
    }
}

// y = of_product Mx + of_x x + of_b b + of_y y.
KERNEL product(u32 count, u32 rows, u32 shift, IN(u32) slices, IN(u32) columns, IN(T) values,
               IN(X) x, T of_product, T of_x, T of_b, T of_y, IN(T) b, OUT(T) y) {
    const u32 slice = THREAD / SLICE, row = THREAD >> shift;
    const u32 first = slice < count ? slices[slice] : 0, end = slice < count ? slices[slice + 1] : 0;
    const bool writes = row < rows && (MEMBER & ((1 << shift) - 1)) == 0;

    // The other terms come first, so that their loads overlap those of the matrix.
    T sums[WIDTH], rest[WIDTH];
    for (u32 k = 0; k < WIDTH; k++) {
        const u64 i = (u64)row * WIDTH + k;
        sums[k] = rest[k] = 0;
        if (writes && of_x != 0) rest[k] += of_x * (T)x[i];
        if (writes && of_b != 0) rest[k] += of_b * b[i];
        if (writes && of_y != 0) rest[k] += of_y * y[i];
    }
    // Batches keep several loads in flight, in short rows too.
    for (u32 n = first; n < end; n += BATCH) {
        const u64 place = (u64)n * SLICE + MEMBER % SLICE;
        u32 column[BATCH];
        T value[BATCH];
        for (u32 j = 0; j < BATCH; j++) {
            column[j] = n + j < end ? stream(columns + place + j * SLICE) : 0;
            value[j] = n + j < end ? stream(values + place + j * SLICE) : 0;
        }
        for (u32 j = 0; j < BATCH; j++)
            for (u32 k = 0; k < WIDTH; k++)
                if (n + j < end) sums[k] += value[j] * (T)x[(u64)column[j] * WIDTH + k];
    }

#ifdef __OPENCL_VERSION__
    SHARED T parts[GROUP_SIZE * WIDTH];
    for (u32 k = 0; k < WIDTH; k++) parts[MEMBER * WIDTH + k] = sums[k];
    sync_group();
    for (u32 lane = 1; writes && lane < 1 << shift; lane++)
        for (u32 k = 0; k < WIDTH; k++) sums[k] += parts[(MEMBER + lane) * WIDTH + k];
#else
    for (u32 reach = (1 << shift) / 2; reach > 0; reach /= 2)
        for (u32 k = 0; k < WIDTH; k++) sums[k] += __shfl_down_sync(~0u, sums[k], reach);
#endif
    if (writes)
        for (u32 k = 0; k < WIDTH; k++) y[(u64)row * WIDTH + k] = of_product * sums[k] + rest[k];
}
