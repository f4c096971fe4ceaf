// y = of_product Mx + of_x x + of_b b + of_y y, for WIDTH interleaved vectors x of type X.
// `pack.cu` describes the matrix.

// Batches keep several loads in flight, in short rows too. Past the end they add zeros.
#define BATCH 4
#define LOAD_BATCH(n)                                               \
    for (u32 j = 0; j < BATCH; j++) {                               \
        const u64 place = ((u64)(n) + j) * SLICE + MEMBER % SLICE;  \
        column[j] = (n) + j < end ? stream(columns + place) : 0;    \
        if (!CODED) value[j] = (n) + j < end ? stream(values + place) : 0; \
    }

// Slices that all have one `depth` need not be looked up: a row then waits for two loads in turn, not three.
#define START(slice) (depth ? min(slice, count) * depth : slices[min(slice, count)])

KERNEL product(u32 count, u32 rows, u32 shift, u32 depth, IN(u32) slices, IN(u32) columns, IN(T) values, u32 code_bits,
               AWAITED(X) x, T of_product, T of_x, T of_b, T of_y, AWAITED(T) b, AWAITED(T) y) {
    const u32 slice = THREAD / SLICE, row = THREAD >> shift;
    const u32 first = START(slice), end = START(slice + 1);
    const bool writes = row < rows && (MEMBER & ((1 << shift) - 1)) == 0;
    u32 column[BATCH];
    T value[BATCH];
    LOAD_BATCH(first)
    await_vectors();

    // The other terms come first, so that their loads overlap those of the matrix.
    T sums[WIDTH], rest[WIDTH];
    for (u32 k = 0; k < WIDTH; k++) {
        const u32 i = row * WIDTH + k;
        sums[k] = rest[k] = 0;
        if (writes && of_x != 0) rest[k] += of_x * (T)x[i];
        if (writes && of_b != 0) rest[k] += of_b * b[i];
        if (writes && of_y != 0) rest[k] += of_y * y[i];
    }
    for (u32 n = first; n < end; n += BATCH) {
        for (u32 j = 0; j < BATCH; j++) {
            if (CODED) value[j] = n + j < end ? values[column[j] & ((1 << code_bits) - 1)] : 0;
            GLOBAL const X* group = x + (CODED ? column[j] >> code_bits : column[j]) * WIDTH;
            for (u32 k = 0; k < WIDTH; k++) sums[k] += value[j] * (T)group[k];
        }
        LOAD_BATCH(n + BATCH)
    }

#ifdef __OPENCL_VERSION__
    SHARED T parts[GROUP_SIZE][WIDTH];
    for (u32 k = 0; k < WIDTH; k++) parts[MEMBER][k] = sums[k];
    sync_group();
    for (u32 lane = 1; writes && lane < 1 << shift; lane++)
        for (u32 k = 0; k < WIDTH; k++) sums[k] += parts[MEMBER + lane][k];
#else
    for (u32 reach = (1 << shift) / 2; reach > 0; reach /= 2)
        for (u32 k = 0; k < WIDTH; k++) sums[k] += __shfl_down_sync(~0u, sums[k], reach);
#endif
    if (writes)
        for (u32 k = 0; k < WIDTH; k++) y[row * WIDTH + k] = of_product * sums[k] + rest[k];
}

// Adds the rows that the slices leave out, a group for each.
KERNEL add_long_rows(IN(u32) list, IN(u32) offsets, IN(u32) columns, IN(T) values, IN(X) x, T of_product, OUT(T) y) {
    SHARED double scratch[GROUP_SIZE];
    const u32 row = list[GROUP];
    for (u32 k = 0; k < WIDTH; k++) {
        double sum = 0;
        _Pragma("unroll 8") for (u32 e = offsets[row] + MEMBER; e < offsets[row + 1]; e += MEMBERS)
            sum += (double)values[e] * x[columns[e] * WIDTH + k];
        FOLD_GROUP(sum, scratch, PLUS);
        if (MEMBER == 0) y[row * WIDTH + k] += of_product * sum;
    }
}

// Adds the product with a matrix in block CSR, a team for each row; `block_csr.rs` describes it.
KERNEL add_blocks(u32 rows, u32 shift, u32 size, IN(u32) offsets, IN(u32) columns, IN(T) values, IN(X) x, T of_product,
                  OUT(T) y LENGTH(rows)) {
    TEAM(row, rows, shift);
    const u32 start = offsets[row / size], length = is_row ? (offsets[row / size + 1] - start) * size : 0;
    GLOBAL const T* own = values + (u64)start * size * size + (u64)(row % size) * length;
    T sum = 0;
    for (u32 e = lane; e < length; e += lanes) sum += stream(own + e) * (T)x[columns[start + e / size] * size + e % size];
    FOLD_TEAM(sum, PLUS);
    if (is_row && lane == 0) y[row] += of_product * sum;
}
