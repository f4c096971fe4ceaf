// y = of_product Mx + of_x x + of_b b + of_y y, for WIDTH interleaved vectors x of type X.
// `pack.cu` describes the matrix.

// Batches keep several loads in flight, in short rows too. Past the end they add zeros.
#define BATCH 4
#define LOAD_BATCH(n)                                                                  \
    _Pragma("unroll") for (u32 j = 0; j < BATCH; j++) {                                \
        const bool has_entry = (n) + j < length;                                       \
        const u32 takers = is_jagged ? takers_of(has_entry) : ~0u;                     \
        const u32 place = passed + (is_jagged ? place_among(takers) : MEMBER % SLICE); \
        passed += is_jagged ? popcount(takers) : SLICE;                                \
        column[j] = has_entry ? stream(columns + place) : 0;                           \
        for (u32 s = 0; !CODED && s < SPAN; s++)                                       \
            value[j][s] = has_entry ? stream(values + (u64)s * places + place) : 0;    \
    }

// The parameters and the arguments that the two kinds of slices have in common.
#define OPERANDS                                                                                                  \
    IN(u32) columns, IN(T) values, u32 places, u32 code_bits, AWAITED(X) x, T of_product, T of_x, T of_b, T of_y, \
        AWAITED(T) b, AWAITED(T) y
#define OPERANDS_FROM(start) \
    columns + start, CODED ? values : values + start, places, code_bits, x, of_product, of_x, of_b, of_y, b, y

// The thread has `length` places, and `columns` and `values` begin with its slice. OpenCL folds a row in `parts`.
FUNCTION void multiply_slice(bool is_jagged, u32 rows, u32 shift, u32 length, OPERANDS, LOCAL T* parts) {
    const u32 row = THREAD >> shift;
    const bool writes = row < rows && (MEMBER & ((1 << shift) - 1)) == 0;
    u32 column[BATCH], passed = 0;
    T value[BATCH][SPAN];
    LOAD_BATCH(0)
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
    for (u32 n = 0; is_jagged ? any_team(n < length) : n < length; n += BATCH) {
        for (u32 j = 0; j < BATCH; j++) {
            if (CODED) value[j][0] = n + j < length ? values[column[j] & ((1 << code_bits) - 1)] : 0;
            GLOBAL const X* group = x + (CODED ? column[j] >> code_bits : column[j]) * WIDTH;
            for (u32 s = 0; s < SPAN; s++)
                for (u32 k = 0; k < WIDTH; k++) sums[k] += value[j][s] * (T)group[s * WIDTH + k];
        }
        LOAD_BATCH(n + BATCH)
    }

#ifdef __OPENCL_VERSION__
    for (u32 k = 0; k < WIDTH; k++) parts[MEMBER * WIDTH + k] = sums[k];
    sync_group();
    for (u32 other = 1; writes && other < 1 << shift; other++)
        for (u32 k = 0; k < WIDTH; k++) sums[k] += parts[(MEMBER + other) * WIDTH + k];
#else
    for (u32 reach = (1 << shift) / 2; reach > 0; reach /= 2)
        for (u32 k = 0; k < WIDTH; k++) sums[k] += __shfl_down_sync(~0u, sums[k], reach);
#endif
    if (writes)
        for (u32 k = 0; k < WIDTH; k++) y[row * WIDTH + k] = of_product * sums[k] + rest[k];
}

// Slices that all have one `depth` need not be looked up: a row then waits for two loads in turn, not three.
#define START(slice) (depth ? min(slice, count) * depth : slices[min(slice, count)])

KERNEL product(u32 count, u32 rows, u32 shift, u32 depth, IN(u32) slices, OPERANDS) {
    SHARED T parts[GROUP_SIZE * WIDTH];
    const u32 slice = THREAD / SLICE, first = START(slice), end = START(slice + 1);
    multiply_slice(false, rows, shift, end - first, OPERANDS_FROM((u64)first * SLICE), parts);
}

#ifndef __OPENCL_VERSION__
// Rows of more than `limit` entries are left out.
KERNEL jagged_product(u32 rows, u32 shift, u32 limit, IN(u32) offsets LENGTH(rows + 1), OPERANDS) {
    const u32 row = THREAD >> shift, start = offsets[min(rows, (u32)(THREAD / SLICE) * (SLICE >> shift))] / SPAN;
    const u32 entries = offsets[min(rows, row + 1)] - offsets[min(rows, row)];
    const u32 length = entries <= limit ? share_of(MEMBER & ((1 << shift) - 1), entries / SPAN, shift) : 0;
    multiply_slice(true, rows, shift, length, OPERANDS_FROM(start), 0);
}
#endif

// The rows that the slices leave out take two launches: a group for each piece, and then one for each row.
KERNEL sum_pieces(IN(u32) columns, IN(T) values, IN(X) x, OUT(double) sums) {
    SHARED double scratch[GROUP_SIZE];
    for (u32 k = 0; k < WIDTH; k++) {
        double sum = (double)values[THREAD] * x[columns[THREAD] * WIDTH + k];
        FOLD_GROUP(sum, scratch, PLUS);
        if (MEMBER == 0) sums[GROUP * WIDTH + k] = sum;
    }
}

KERNEL add_long_rows(IN(u32) list, IN(u32) firsts, IN(double) sums, T of_product, OUT(T) y) {
    SHARED double scratch[GROUP_SIZE];
    const u32 row = list[GROUP], end = firsts[row + 1];
    for (u32 k = 0; k < WIDTH; k++) {
        double sum = 0;
        for (u32 piece = firsts[row] + MEMBER; piece < end; piece += MEMBERS) sum += sums[piece * WIDTH + k];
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
