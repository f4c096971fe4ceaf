// Loads: samples of a user's function, whose statements are BODY, and their sums over the basis.
// After them, the operations that keep a solution within a range.

FUNCTION double function(double x, double y, double z, IN(double) numbers) { BODY }

KERNEL sample_function(u32 count, IN(double) points, IN(double) numbers, OUT(double) samples LENGTH(count)) {
    ITEM(i, count);
    IN(double) point = points + 4 * (u64)i;
    samples[i] = point[3] * function(point[0], point[1], point[2], numbers);
}

KERNEL add_shares(u32 rows, u32 shift, IN(u32) m_offsets, IN(u32) shares, IN(u32) patterns, IN(double) weights,
                  IN(double) x, OUT(double) y LENGTH(rows)) {
    TEAM(row, rows, shift);
    double sum = 0;
    FOR_SHARE(e, m, row, is_row) {
        const u32 first = shares[2 * (u64)e], pattern = shares[2 * (u64)e + 1];
        const u32 start = patterns[pattern], length = patterns[pattern + 1] - start;
        for (u32 k = 0; k < length; k++) sum += weights[start + k] * x[first + k];
    }
    FOLD_TEAM(sum, PLUS);
    if (is_row && lane == 0) y[row] += sum;
}

KERNEL weighted_extremes(u32 count, IN(double) weights, IN(double) x, IN(double) y, double a, double b, OUT(double) parts) {
    SHARED double scratch[GROUP_SIZE];
    double low = INFINITY, high = -INFINITY;
    for (u64 i = THREAD; i < count; i += THREADS) {
        const double weight = weights[i], own = x[i], shift = y ? y[i] : 0;
        if (weight == 0) continue;
        low = fmin(low, weight * (own - a * shift));
        high = fmax(high, weight * (own - b * shift));
    }
    FOLD_GROUP(low, scratch, fmin);
    FOLD_GROUP(high, scratch, fmax);
    if (MEMBER == 0) {
        parts[2 * GROUP] = low;
        parts[2 * GROUP + 1] = high;
    }
}

KERNEL excess(u32 count, IN(double) weights LENGTH(count), IN(double) x LENGTH(count), double low, double high,
              OUT(double) y LENGTH(count)) {
    ITEM(i, count);
    y[i] = weights[i] * (x[i] - fmin(fmax(x[i], low), high));
}
