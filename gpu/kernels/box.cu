// Boxes of points and their 7-point stencils, with links of type T.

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

// Names the point (i, j, k) at the foot of this thread's column; spare threads return.
#define COLUMN(n, depth)                                                        \
    ITEM(column, n##x * n##y * ((n##z + (depth) - 1) / (depth)));               \
    const u32 i = column % n##x, j = column / n##x % n##y, k = column / n##x / n##y * (depth)
