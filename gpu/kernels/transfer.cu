// The steps between the levels of structured multigrid. `StencilOps` defines each kernel.

// The 1D interpolation; see `Axis`. Each function gives the n-th of an index's weighted points.
#define AXIS(a) u32 a##_points, u32 a##_halved, float a##_last
#define OF(a) a##_points, a##_halved, a##_last
#define AXES AXIS(ax), AXIS(ay), AXIS(az)
typedef struct { u32 index; float weight; } Point;

FUNCTION Point point(u32 index, float weight) {
    const Point result = {index, weight};
    return result;
}

FUNCTION Point child(AXIS(a), u32 coarse, u32 n) {
    if (!a_halved) return point(coarse, n == 1);
    const u32 fine = 2 * coarse + n;
    if (n < 2) return point(fine, n == 0 ? 0.5f : 1);
    return fine == a_points ? point(fine - 1, 0) : point(fine, fine + 1 == a_points ? a_last : 0.5f);
}

FUNCTION Point parent(AXIS(a), u32 fine, u32 n) {
    const u32 coarse = fine >> a_halved;
    if (!a_halved || fine % 2 == 1) return point(coarse, n == 0);
    if (fine == 0) return point(0, n == 0 ? 0.5f : 0);
    if (fine + 1 == a_points) return point(coarse - 1, n == 0 ? a_last : 0);
    return point(coarse - 1 + n, 0.5f);
}

FUNCTION Point sublink(AXIS(a), u32 coarse, u32 n) {
    if (!a_halved) return point(coarse, n == 0);
    const u32 first = 2 * coarse;
    if (n == 2 || first == a_points) return point(first, n == 0);
    const float step = first + 1 < a_points ? 0.5f : n == 0 ? 1 - a_last : a_last;
    return point(first + n, step * step);
}

// The coarse links along one axis; `c` is their box.
KERNEL coarsen_links(STENCIL(n), AXES, u32 axis, BOX(c), OUT(T) links) {
    COLUMN(c, 1);
    T sum = 0;
    _Pragma("unroll 3") for (u32 m = 0; m < 27; m++) {
        const Point x = axis == 0 ? sublink(OF(ax), i, m % 3) : child(OF(ax), i, m % 3);
        const Point y = axis == 1 ? sublink(OF(ay), j, m / 3 % 3) : child(OF(ay), j, m / 3 % 3);
        const Point z = axis == 2 ? sublink(OF(az), k, m / 9) : child(OF(az), k, m / 9);
        const T link = axis == 0   ? LINK_X(n, x.index, y.index, z.index)
                       : axis == 1 ? LINK_Y(n, x.index, y.index, z.index)
                                   : LINK_Z(n, x.index, y.index, z.index);
        sum += x.weight * y.weight * z.weight * link;
    }
    links[column] = sum;
}

KERNEL restrict_residual(AXES, AWAITED(T) r, STENCIL(c), AWAITED(T) b) {
    COLUMN(c, 1);
    await_vectors();
    T sum = 0;
    _Pragma("unroll") for (u32 m = 0; m < 27; m++) {
        const Point x = child(OF(ax), i, m % 3), y = child(OF(ay), j, m / 3 % 3), z = child(OF(az), k, m / 9);
        sum += x.weight * y.weight * z.weight * r[x.index + ax_points * (y.index + ay_points * z.index)];
    }
    b[column] = sum / DIAGONAL(c, i, j, k);
}

// The column's coarse planes are interpolated along x and y once, and then blended along z.
KERNEL prolong(AXES, AWAITED(T) correction, AWAITED(T) x) {
    const u32 nx = ax_points, ny = ay_points, nz = az_points;
    const u32 cx = nx >> ax_halved, cy = ny >> ay_halved, cz = nz >> az_halved;
    COLUMN(n, DEPTH);
    await_vectors();
    T sums[DEPTH], planes[DEPTH];
    for (u32 d = 0; d < DEPTH; d++) sums[d] = k + d < nz ? x[AT(n, i, j, k + d)] : 0;

    const Point left = parent(OF(ax), i, 0), right = parent(OF(ax), i, 1);
    const Point front = parent(OF(ay), j, 0), back = parent(OF(ay), j, 1);
    _Pragma("unroll") for (u32 d = 0; d < DEPTH; d++) {
        const u32 z = az_halved ? k / 2 + d - 1 : k + d;
#define ALONG_X(y) (y.weight * (left.weight * correction[AT(c, left.index, y.index, z)] + \
                                right.weight * correction[AT(c, right.index, y.index, z)]))
        planes[d] = z < cz && (!az_halved || d <= DEPTH / 2) ? ALONG_X(front) + ALONG_X(back) : 0;
    }
    _Pragma("unroll") for (u32 d = 0; d < DEPTH; d++) {
        const T between = (k + d + 1 == nz ? az_last : 0.5f) * planes[d / 2] + 0.5f * planes[d / 2 + 1];
        if (k + d < nz) x[AT(n, i, j, k + d)] = sums[d] + (!az_halved ? planes[d] : d % 2 ? planes[d / 2 + 1] : between);
    }
}
