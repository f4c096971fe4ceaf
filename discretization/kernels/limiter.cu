// The operations that keep a solution within a range.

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
