// Stencils with links of type T, on vectors of type X. `StencilOps` defines each kernel.
//
// A thread takes a column of DEPTH points along z, so that it divides once for all of them and
// keeps the values above and below in registers.

KERNEL stencil_product(STENCIL(n), u32 units, AWAITED(X) x LENGTH(nx * ny * nz), SHELL(x), T of_product, T of_x, T of_b,
                       AWAITED(T) b LENGTH(nx * ny * nz), AWAITED(T) y LENGTH(nx * ny * nz)) {
    COLUMN(n, DEPTH);
    await_vectors();
    const u32 plane = nx * ny, foot = AT(n, i, j, k);
    // All loads that miss the cache come first, so that they are in flight together.
    T along[DEPTH + 2], rest[DEPTH];
    for (u32 d = 0; d < DEPTH + 2; d++)
        along[d] = k + d - 1 < nz ? x[foot + (d - 1) * plane] : OUTSIDE(x, n, i, j, k + d - 1);
    for (u32 d = 0; d < DEPTH; d++) rest[d] = b && k + d < nz ? of_b * b[foot + d * plane] : 0;
    _Pragma("unroll") for (u32 d = 0; d < DEPTH; d++) {
        const u32 z = min(k + d, nz - 1), at = AT(n, i, j, z);
        const T own = along[d + 1];
        const T flow = (LINK_X(n, i, j, z) * (own - (i > 0 ? x[at - 1] : OUTSIDE(x, n, i - 1, j, z))) +
                        LINK_X(n, i + 1, j, z) * (own - (i + 1 < nx ? x[at + 1] : OUTSIDE(x, n, i + 1, j, z)))) +
                       (LINK_Y(n, i, j, z) * (own - (j > 0 ? x[at - nx] : OUTSIDE(x, n, i, j - 1, z))) +
                        LINK_Y(n, i, j + 1, z) * (own - (j + 1 < ny ? x[at + nx] : OUTSIDE(x, n, i, j + 1, z)))) +
                       (LINK_Z(n, i, j, z) * (own - along[d]) + LINK_Z(n, i, j, z + 1) * (own - along[d + 2]));
        const T diagonal = DIAGONAL(n, i, j, z);
        rest[d] = (units == SCALED ? of_product / diagonal : of_product) * flow +
                  (units == UNSCALING ? diagonal : 1) * (rest[d] + of_x * own);
    }
    for (u32 d = 0; d < DEPTH; d++)
        if (k + d < nz) y[foot + d * plane] = rest[d];
}

KERNEL inverse_diagonal(STENCIL(n), OUT(T) inverse LENGTH(nx * ny * nz)) {
    COLUMN(n, 1);
    inverse[column] = 1 / DIAGONAL(n, i, j, k);
}

KERNEL extract_links(BOX(n), CSR(a), SHELL(a), OUT(T) xs, OUT(T) ys, OUT(T) zs, GLOBAL u32* differs) {
    COLUMN(n, 1);
    const u32 row = column, none = ~0u, plane = nx * ny;
#define GHOST_COLUMN(i, j, k) ((u32)OUTSIDE(a, n, i, j, k) - 1)
    const u32 neighbours[6] = {
        i > 0 ? row - 1 : GHOST_COLUMN(i - 1, j, k),     i + 1 < nx ? row + 1 : GHOST_COLUMN(i + 1, j, k),
        j > 0 ? row - nx : GHOST_COLUMN(i, j - 1, k),    j + 1 < ny ? row + nx : GHOST_COLUMN(i, j + 1, k),
        k > 0 ? row - plane : GHOST_COLUMN(i, j, k - 1), k + 1 < nz ? row + plane : GHOST_COLUMN(i, j, k + 1)};
    double links[6] = {0}, diagonal = 0, sum = 0, walls = 0;
    bool fits = true;
    _Pragma("unroll 7") FOR_ENTRIES(e, a, row) {
        const u32 other = a_columns[e];
        const double value = a_values[e];
        bool is_known = other == row;
        if (is_known) diagonal = value;
        for (u32 side = 0; side < 6; side++)
            if (neighbours[side] == other && value < 0) links[side] = -value, is_known = true;
        fits &= is_known;
        sum += value;
    }
    for (u32 side = 0; side < 6; side++)
        if (neighbours[side] == none) walls += links[side ^ 1];
    const double slack = ROW_SUM_TOLERANCE * diagonal, share = walls > 0 ? fmax(sum, 0.0) / walls : 0;
    if (!(fits && diagonal > 0 && sum >= -slack && (walls > 0 || sum <= slack))) *differs = 1;

    const u32 at_x = i + (nx + 1) * (j + ny * k), at_y = i + nx * (j + (ny + 1) * k);
#define LINK(side) (neighbours[side] != none ? links[side] : share * links[(side) ^ 1])
    xs[at_x] = LINK(0);
    ys[at_y] = LINK(2);
    zs[row] = LINK(4);
    if (i + 1 == nx) xs[at_x + 1] = LINK(1);
    if (j + 1 == ny) ys[at_y + nx] = LINK(3);
    if (k + 1 == nz) zs[row + plane] = LINK(5);
}
