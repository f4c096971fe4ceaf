// Boxes of points and their 7-point stencils, with links of type T and vectors of type X.

#define BOX(n) u32 n##x, u32 n##y, u32 n##z
#define AT(n, i, j, k) ((i) + n##x * ((j) + n##y * (u32)(k)))
// A stencil's links are three arrays if they are VARYING, else three numbers.
#define STENCIL(s) BOX(s), IN(T) s##_xs, IN(T) s##_ys, IN(T) s##_zs, T s##_x, T s##_y, T s##_z
#define LINK_X(s, i, j, k) (VARYING ? s##_xs[(i) + (s##x + 1) * ((j) + s##y * (k))] : s##_x)
#define LINK_Y(s, i, j, k) (VARYING ? s##_ys[(i) + s##x * ((j) + (s##y + 1) * (k))] : s##_y)
#define LINK_Z(s, i, j, k) (VARYING ? s##_zs[AT(s, i, j, k)] : s##_z)
#define DIAGONAL(s, i, j, k)                                                                       \
    ((LINK_X(s, i, j, k) + LINK_X(s, i + 1, j, k)) + (LINK_Y(s, i, j, k) + LINK_Y(s, i, j + 1, k)) + \
     (LINK_Z(s, i, j, k) + LINK_Z(s, i, j, k + 1)))

// A brick's ghosts, if the box is SPLIT into several; see `Shell`. An index runs from −1 to the brick's width.
#define SHELL(s) IN(u32) s##_starts LENGTH(27), AWAITED(X) s##_ghosts
#define OUTSIDE(s, n, i, j, k) (SPLIT ? ghost(s##_starts, s##_ghosts, n##x, n##y, n##z, i, j, k) : 0)
// A value on the brick or on its shell.
#define PADDED(values, s, n, i, j, k) \
    (!SPLIT || ((i) < n##x && (j) < n##y && (k) < n##z) ? values[AT(n, i, j, k)] : OUTSIDE(s, n, i, j, k))

FUNCTION X ghost(GLOBAL const u32* starts, GLOBAL const X* ghosts, BOX(n), u32 i, u32 j, u32 k) {
#define SIDE(index, width) ((index) < (width) ? 1 : (index) == ~0u ? 0 : 2)
    const u32 start = starts[SIDE(i, nx) + 3 * SIDE(j, ny) + 9 * SIDE(k, nz)];
    if (start == NO_PART) return 0;
    const u32 width = i < nx ? nx : 1, height = j < ny ? ny : 1;
    return ghosts[start + (i < nx ? i : 0) + width * ((j < ny ? j : 0) + height * (k < nz ? k : 0))];
}

// Names the point (i, j, k) at the foot of this thread's column; spare threads return.
#define COLUMN(n, depth)                                                        \
    ITEM(column, n##x * n##y * ((n##z + (depth) - 1) / (depth)));               \
    const u32 i = column % n##x, j = column / n##x % n##y, k = column / n##x / n##y * (depth)
