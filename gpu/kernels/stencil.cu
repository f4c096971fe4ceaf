// Stencils with links of type T, on vectors of type X. `StencilOps` defines each kernel.
//
// A thread takes a column of DEPTH points along z, so that it divides once for all of them and
// keeps the values above and below in registers.

KERNEL stencil_product(STENCIL(n), u32 units, AWAITED(X) x, T of_product, T of_x, T of_b, AWAITED(T) b,
                       AWAITED(T) y) {
    COLUMN(n, DEPTH);
    await_vectors();
    const u32 plane = nx * ny, foot = AT(n, i, j, k);
    // All loads that miss the cache come first, so that they are in flight together.
    T along[DEPTH + 2], rest[DEPTH];
    for (u32 d = 0; d < DEPTH + 2; d++) along[d] = k + d - 1 < nz ? (T)x[foot + (d - 1) * plane] : 0;
    for (u32 d = 0; d < DEPTH; d++) rest[d] = b && k + d < nz ? of_b * b[foot + d * plane] : 0;
    _Pragma("unroll") for (u32 d = 0; d < DEPTH; d++) {
        const u32 z = min(k + d, nz - 1), at = AT(n, i, j, z);
        const T own = along[d + 1];
        const T flow = (LINK_X(n, i, j, z) * (own - (i > 0 ? (T)x[at - 1] : 0)) +
                        LINK_X(n, i + 1, j, z) * (own - (i + 1 < nx ? (T)x[at + 1] : 0))) +
                       (LINK_Y(n, i, j, z) * (own - (j > 0 ? (T)x[at - nx] : 0)) +
                        LINK_Y(n, i, j + 1, z) * (own - (j + 1 < ny ? (T)x[at + nx] : 0))) +
                       (LINK_Z(n, i, j, z) * (own - along[d]) + LINK_Z(n, i, j, z + 1) * (own - along[d + 2]));
        const T diagonal = DIAGONAL(n, i, j, z);
        rest[d] = (units == SCALED ? of_product / diagonal : of_product) * flow +
                  (units == UNSCALING ? diagonal : 1) * (rest[d] + of_x * own);
    }
    for (u32 d = 0; d < DEPTH; d++)
        if (k + d < nz) y[foot + d * plane] = rest[d];
}

KERNEL inverse_diagonal(STENCIL(n), OUT(T) inverse) {
    COLUMN(n, 1);
    inverse[column] = 1 / DIAGONAL(n, i, j, k);
}

KERNEL extract_links(BOX(n), CSR(a), OUT(T) xs, OUT(T) ys, OUT(T) zs, GLOBAL u32* differs) {
    COLUMN(n, 1);
    const u32 row = column, none = ~0u, plane = nx * ny;
    const u32 neighbours[6] = {i > 0 ? row - 1 : none,     i + 1 < nx ? row + 1 : none,
                               j > 0 ? row - nx : none,    j + 1 < ny ? row + nx : none,
                               k > 0 ? row - plane : none, k + 1 < nz ? row + plane : none};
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
    xs[at_x] = i > 0 ? links[0] : share * links[1];
    ys[at_y] = j > 0 ? links[2] : share * links[3];
    zs[row] = k > 0 ? links[4] : share * links[5];
    if (i + 1 == nx) xs[at_x + 1] = share * links[0];
    if (j + 1 == ny) ys[at_y + nx] = share * links[2];
    if (k + 1 == nz) zs[row + plane] = share * links[4];
}
