// Vector operations, in the precisions X and Y. A reduction leaves one number a group, which the
// host adds in order, so the bits do not depend on the scheduling.

#define FOR_ELEMENTS(i, count) _Pragma("unroll 4") for (u64 i = THREAD; i < (count); i += THREADS)

// A thread takes four elements.
KERNEL axpby(u64 count, double a, AWAITED(X) x LENGTH(count), double b, AWAITED(Y) y LENGTH(count)) {
    await_vectors();
    X xs[4];
    Y ys[4];
    for (u32 k = 0; k < 4; k++) {
        const u64 i = THREAD + k * THREADS;
        xs[k] = i < count ? x[i] : 0;
        ys[k] = i < count && b != 0 ? y[i] : 0;
    }
    for (u32 k = 0; k < 4; k++)
        if (THREAD + k * THREADS < count) y[THREAD + k * THREADS] = a * xs[k] + b * ys[k];
}

KERNEL scale(u64 count, double a, OUT(Y) y LENGTH(count)) {
    FOR_ELEMENTS(i, count) y[i] = a != 0 ? a * y[i] : 0;
}

KERNEL weigh(u64 count, double a, IN(X) weights LENGTH(count), IN(X) x LENGTH(count), double b, OUT(Y) y LENGTH(count)) {
    if (b == 0) {
        FOR_ELEMENTS(i, count) y[i] = a * weights[i] * x[i];
    } else {
        FOR_ELEMENTS(i, count) y[i] = a * weights[i] * x[i] + b * y[i];
    }
}

KERNEL absolute_sum(u64 count, IN(X) x LENGTH(count), OUT(double) parts) {
    SHARED double scratch[GROUP_SIZE];
    double sum = 0;
    FOR_ELEMENTS(i, count) sum += fabs((double)x[i]);
    FOLD_GROUP(sum, scratch, PLUS);
    if (MEMBER == 0) parts[GROUP] = sum;
}

// A batch is eight vectors, of which the last may be null. All its loads come before their uses.
#define EACH(action) action(0) action(1) action(2) action(3) action(4) action(5) action(6) action(7)
#define VECTOR(k) IN(X) v##k LENGTH(count),
#define FACTOR(k) double c##k,
#define LOAD(k) const double value##k = v##k ? v##k[i] : 0;

KERNEL inner_products(u64 count, EACH(VECTOR) IN(X) w LENGTH(count), OUT(double) parts) {
    SHARED double scratch[8][GROUP_SIZE];
    double sums[8] = {0};
    for (u64 i = THREAD; i < count; i += THREADS) {
        const double own = w[i];
        EACH(LOAD)
#define ADD_PRODUCT(k) sums[k] += value##k * own;
        EACH(ADD_PRODUCT)
    }
    for (u32 k = 0; k < 8; k++) scratch[k][MEMBER] = sums[k];
    sync_group();
    for (u32 reach = GROUP_SIZE / 2; reach > 0; reach /= 2) {
        if (MEMBER < reach)
            for (u32 k = 0; k < 8; k++) scratch[k][MEMBER] += scratch[k][MEMBER + reach];
        sync_group();
    }
    if (MEMBER < 8) parts[8 * GROUP + MEMBER] = scratch[MEMBER][0];
}

KERNEL combine(u64 count, EACH(FACTOR) EACH(VECTOR) OUT(X) w LENGTH(count), OUT(double) parts) {
    SHARED double scratch[GROUP_SIZE];
    double sum = 0;
    for (u64 i = THREAD; i < count; i += THREADS) {
        double own = w[i];
        EACH(LOAD)
#define ADD_MULTIPLE(k) own += c##k * value##k;
        EACH(ADD_MULTIPLE)
        w[i] = own;
        sum += own * own;
    }
    FOLD_GROUP(sum, scratch, PLUS);
    if (MEMBER == 0) parts[GROUP] = sum;
}

KERNEL inner_product(u64 count, IN(double) weights LENGTH(count), IN(X) x LENGTH(count), IN(Y) y LENGTH(count), OUT(double) parts) {
    SHARED double scratch[GROUP_SIZE];
    double sum = 0;
    if (weights) {
        FOR_ELEMENTS(i, count) sum += weights[i] * x[i] * y[i];
    } else {
        FOR_ELEMENTS(i, count) sum += (double)x[i] * y[i];
    }
    FOLD_GROUP(sum, scratch, PLUS);
    if (MEMBER == 0) parts[GROUP] = sum;
}

KERNEL largest(u64 count, IN(X) x LENGTH(count), OUT(double) parts) {
    SHARED double scratch[GROUP_SIZE];
    double top = 0;
    FOR_ELEMENTS(i, count) top = fmax(top, isnan(x[i]) ? (double)INFINITY : fabs((double)x[i]));
    FOLD_GROUP(top, scratch, fmax);
    if (MEMBER == 0) parts[GROUP] = top;
}

// The minima of x, of -x and of |x|. A group folds them in one pass, and sends them to the host in one store.
KERNEL extremes(u64 count, IN(X) x LENGTH(count), double threshold, OUT(double) parts) {
    SHARED double scratch[3][GROUP_SIZE];
    double least = INFINITY, negated = INFINITY, smallest = INFINITY;
    for (u64 first = THREAD; first < count; first += 8 * THREADS) {
        X loaded[8];
        for (u32 k = 0; k < 8; k++) loaded[k] = x[min(first + k * THREADS, count - 1)];
        for (u32 k = 0; k < 8; k++) {
            const double value = isnan(loaded[k]) ? (double)INFINITY : (double)loaded[k];
            if (fabs(value) > threshold) {
                least = fmin(least, value);
                negated = fmin(negated, -value);
                smallest = fmin(smallest, fabs(value));
            }
        }
    }
    scratch[0][MEMBER] = least, scratch[1][MEMBER] = negated, scratch[2][MEMBER] = smallest;
    sync_group();
    for (u32 reach = GROUP_SIZE / 2; reach > 0; reach /= 2) {
        if (MEMBER < reach)
            for (u32 k = 0; k < 3; k++) scratch[k][MEMBER] = fmin(scratch[k][MEMBER], scratch[k][MEMBER + reach]);
        sync_group();
    }
    if (MEMBER < 3) parts[3 * GROUP + MEMBER] = scratch[MEMBER][0];
}

KERNEL scatter(u64 count, u32 width, AWAITED(X) x, IN(u32) from LENGTH(count), IN(u32) to LENGTH(count), double kept,
               AWAITED(Y) y) {
    if (THREAD >= count * width) return;
    const u32 entry = THREAD / width, k = THREAD % width;
    const u64 source = (u64)(from ? from[entry] : entry) * width + k, target = (u64)(to ? to[entry] : entry) * width + k;
    await_vectors();
    y[target] = kept != 0 ? x[source] + kept * y[target] : x[source];
}

// The same into four vectors, of which the top two bits of `to` choose one.
KERNEL scatter_to_four(u64 count, u32 width, AWAITED(X) x, IN(u32) from LENGTH(count), IN(u32) to LENGTH(count),
                       AWAITED(Y) y0, AWAITED(Y) y1, AWAITED(Y) y2, AWAITED(Y) y3) {
    if (THREAD >= count * width) return;
    const u32 entry = THREAD / width, k = THREAD % width, which = to[entry] >> 30;
    const u64 source = (u64)from[entry] * width + k, target = (u64)(to[entry] << 2 >> 2) * width + k;
    GLOBAL Y* y = which == 0 ? y0 : which == 1 ? y1 : which == 2 ? y2 : y3;
    await_vectors();
    y[target] = x[source];
}

KERNEL repeat(u64 count, u32 times, IN(X) x LENGTH(count), OUT(Y) y LENGTH(count * times)) {
    FOR_ELEMENTS(i, count * times) y[i] = x[i / times];
}

KERNEL fill_noise(u64 count, u32 first, IN(double) scale LENGTH(count), OUT(X) x LENGTH(count)) {
    FOR_ELEMENTS(i, count) x[i] = (scramble(first + (u32)i) / (double)(1 << 30) - 1) * sqrt(fabs(scale[i]));
}

KERNEL update_residual(u64 count, double alpha, IN(double) q LENGTH(count), OUT(double) r LENGTH(count), double factor,
                       IN(double) inverse LENGTH(count), OUT(X) scaled LENGTH(count), OUT(double) parts) {
    SHARED double scratch[GROUP_SIZE];
    double sum = 0;
    FOR_ELEMENTS(i, count) {
        const double value = r[i] - alpha * q[i];
        r[i] = value;
        scaled[i] = factor * (inverse ? inverse[i] : 1) * value;
        sum += value * value;
    }
    FOLD_GROUP(sum, scratch, PLUS);
    if (MEMBER == 0) parts[GROUP] = sum;
}

KERNEL update_direction(u64 count, double alpha, OUT(double) x LENGTH(count), IN(X) z LENGTH(count), double beta, OUT(X) p LENGTH(count)) {
    FOR_ELEMENTS(i, count) {
        const double old = p[i];
        x[i] += alpha * old;
        p[i] = z[i] + beta * old;
    }
}
