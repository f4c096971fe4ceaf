// Vector operations, in the precisions X and Y. A reduction leaves one number a group, which the
// host adds in order, so the bits do not depend on the scheduling.

#define FOR_ELEMENTS(i, count) _Pragma("unroll 4") for (u64 i = THREAD; i < (count); i += THREADS)

KERNEL axpby(u64 count, double a, IN(X) x, double b, OUT(Y) y) {
    if (b == 0) {
        FOR_ELEMENTS(i, count) y[i] = a * x[i];
    } else {
        FOR_ELEMENTS(i, count) y[i] = a * x[i] + b * y[i];
    }
}

KERNEL inner_product(u64 count, IN(double) weights, IN(X) x, IN(Y) y, OUT(double) parts) {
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

KERNEL largest(u64 count, IN(X) x, OUT(double) parts) {
    SHARED double scratch[GROUP_SIZE];
    double top = 0;
    FOR_ELEMENTS(i, count) top = fmax(top, isnan(x[i]) ? (double)INFINITY : fabs((double)x[i]));
    FOLD_GROUP(top, scratch, fmax);
    if (MEMBER == 0) parts[GROUP] = top;
}

KERNEL scatter_add(u64 count, IN(X) values, IN(u32) indices, u32 width, OUT(X) y) {
    FOR_ELEMENTS(i, count) y[(u64)indices[i / width] * width + i % width] += values[i];
}

KERNEL fill_noise(u64 count, u32 first, IN(double) scale, OUT(X) x) {
    FOR_ELEMENTS(i, count) x[i] = (scramble(first + (u32)i) / (double)(1 << 30) - 1) * sqrt(fabs(scale[i]));
}

KERNEL update_residual(u64 count, double alpha, IN(double) q, OUT(double) r, double factor,
                       IN(double) inverse, OUT(X) scaled, OUT(double) parts) {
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

KERNEL update_direction(u64 count, double alpha, OUT(double) x, IN(X) z, double beta, OUT(X) p) {
    FOR_ELEMENTS(i, count) {
        const double old = p[i];
        x[i] += alpha * old;
        p[i] = z[i] + beta * old;
    }
}
