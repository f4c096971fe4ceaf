// The steps between the levels of structured multigrid. `StencilOps` defines each kernel.

// The 1D interpolation; see `Axis`. Each function gives the n-th of an index's weighted points, in the whole box.
#define AXIS(a) u32 a##_points, u32 a##_origin, u32 a##_count, u32 a##_halved, float a##_last
#define OF(a) a##_points, a##_origin, a##_count, a##_halved, a##_last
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

// The same within this rank's brick.
#define ORIGIN(a) (SPLIT ? a##_origin : 0)
#define COARSE_ORIGIN(a) (ORIGIN(a) >> a##_halved)
#define FINE(function, a, coarse, n) shifted(function(OF(a), COARSE_ORIGIN(a) + (coarse), n), ORIGIN(a))
#define PARENT(a, fine, n) shifted(parent(OF(a), ORIGIN(a) + (fine), n), COARSE_ORIGIN(a))

FUNCTION Point shifted(Point whole, u32 origin) { return point(whole.index - origin, whole.weight); }

// The coarse links along one axis; `c` is their box.
KERNEL coarsen_links(STENCIL(n), SHELL(n), AXES, u32 axis, BOX(c), OUT(T) links LENGTH(cx * cy * cz)) {
    COLUMN(c, 1);
    const u32 fx = nx + (axis == 0), fy = ny + (axis == 1), fz = nz + (axis == 2);
    GLOBAL const T* fine = axis == 0 ? n_xs : axis == 1 ? n_ys : n_zs;
    const T uniform = axis == 0 ? n_x : axis == 1 ? n_y : n_z;
    T sum = 0;
    _Pragma("unroll 3") for (u32 m = 0; m < 27; m++) {
        const Point x = axis == 0 ? FINE(sublink, ax, i, m % 3) : FINE(child, ax, i, m % 3);
        const Point y = axis == 1 ? FINE(sublink, ay, j, m / 3 % 3) : FINE(child, ay, j, m / 3 % 3);
        const Point z = axis == 2 ? FINE(sublink, az, k, m / 9) : FINE(child, az, k, m / 9);
        sum += x.weight * y.weight * z.weight * (VARYING ? PADDED(fine, n, f, x.index, y.index, z.index) : uniform);
    }
    links[column] = sum;
}

KERNEL restrict_residual(AXES, AWAITED(T) r LENGTH(ax_count * ay_count * az_count), SHELL(r), STENCIL(c),
                         AWAITED(T) b LENGTH(cx * cy * cz)) {
    COLUMN(c, 1);
    const u32 nx = ax_count, ny = ay_count, nz = az_count;
    await_vectors();
    T sum = 0;
    _Pragma("unroll") for (u32 m = 0; m < 27; m++) {
        const Point x = FINE(child, ax, i, m % 3), y = FINE(child, ay, j, m / 3 % 3), z = FINE(child, az, k, m / 9);
        sum += x.weight * y.weight * z.weight * PADDED(r, r, n, x.index, y.index, z.index);
    }
    b[column] = sum / DIAGONAL(c, i, j, k);
}

// The column's coarse planes are interpolated along x and y once, and then blended along z. For that it starts at
// an even point of the whole box, which is `lead` points before the brick.
KERNEL prolong(AXES, T factor, AWAITED(T) correction, SHELL(c), AWAITED(T) x LENGTH(ax_count * ay_count * az_count)) {
#define COARSE_COUNT(a) (((ORIGIN(a) + a##_count) >> a##_halved) - COARSE_ORIGIN(a))
    const u32 lead = ORIGIN(az) & az_halved, nx = ax_count, ny = ay_count, nz = az_count + lead;
    const u32 cx = COARSE_COUNT(ax), cy = COARSE_COUNT(ay), cz = COARSE_COUNT(az);
    COLUMN(n, DEPTH);
    await_vectors();
    T sums[DEPTH], planes[DEPTH];
    for (u32 d = 0; d < DEPTH; d++) sums[d] = k + d - lead < az_count ? x[AT(n, i, j, k + d - lead)] : 0;

    const Point left = PARENT(ax, i, 0), right = PARENT(ax, i, 1);
    const Point front = PARENT(ay, j, 0), back = PARENT(ay, j, 1);
    _Pragma("unroll") for (u32 d = 0; d < DEPTH; d++) {
        const u32 z = az_halved ? k / 2 + d - 1 : k + d;
#define ALONG_X(y) (y.weight * (left.weight * PADDED(correction, c, c, left.index, y.index, z) + \
                                right.weight * PADDED(correction, c, c, right.index, y.index, z)))
        planes[d] = (SPLIT || z < cz) && (!az_halved || d <= DEPTH / 2) ? ALONG_X(front) + ALONG_X(back) : 0;
    }
    _Pragma("unroll") for (u32 d = 0; d < DEPTH; d++) {
        const u32 z = k + d - lead;
        const T between = (ORIGIN(az) + z + 1 == az_points ? az_last : 0.5f) * planes[d / 2] + 0.5f * planes[d / 2 + 1];
        const T interpolated = !az_halved ? planes[d] : d % 2 ? planes[d / 2 + 1] : between;
        if (z < az_count) x[AT(n, i, j, z)] = sums[d] + factor * interpolated;
    }
}
