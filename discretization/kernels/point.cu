// The function of one point in a weak form. Its sources and its statements are generated.

// The cells of one shape in a cell vector, and their basis at the points.
#define SOURCE(s) IN(double) s##_coefficients, IN(double) s##_basis, u64 s##_start, u32 s##_copies, u32 s##_functions, u32 s##_rows
// A row of that basis, times the coefficients of one copy.
#define SAMPLE(s, copy, row)                                                                           \
    combination(s##_coefficients + s##_start + (place * s##_copies + copy) * s##_functions, s##_functions, \
                s##_basis + row * points + point, s##_rows * points)
#define RESULT(k, value) outputs[(u64)k * cells * points + item] = weights[point] * (value)

FUNCTION double combination(IN(double) coefficients, u32 count, IN(double) basis, u32 stride) {
    double sum = 0;
    _Pragma("unroll 1") for (u32 k = 0; k < count; k++) sum += coefficients[k] * basis[k * stride];
    return sum;
}

// A cell's map has `count` nodes, whose basis `shapes` has a row of values and then one for each reference axis.
KERNEL evaluate(u32 cells, u32 points, u32 first, IN(u32) places LENGTH(first + cells), IN(double) weights LENGTH(points),
                IN(double) numbers, IN(double) positions, IN(u32) nodes, u32 count, u32 rows,
                IN(double) shapes LENGTH(count * rows * points), SOURCES OUT(double) outputs LENGTH(cells * points)) {
    ITEM(item, cells * points);
    const u32 point = item % points;
    const u64 place = places[first + item / points];

    // Each coordinate and its derivatives. Differences from the first node keep their digits far from the origin.
    IN(double) origin = positions + 3 * (u64)nodes[place * count];
    double map[3][4] = {{0}};
    _Pragma("unroll 1") for (u32 k = 1; k < count; k++) {
        IN(double) node = positions + 3 * (u64)nodes[place * count + k];
        _Pragma("unroll") for (u32 row = 0; row < 4; row++) {
            const double shape = row < rows ? shapes[(k * rows + row) * points + point] : 0;
            _Pragma("unroll") for (u32 axis = 0; axis < 3; axis++) map[axis][row] += (node[axis] - origin[axis]) * shape;
        }
    }
    _Pragma("unroll") for (u32 axis = 0; axis < 3; axis++) map[axis][0] += origin[axis];
    BODY
}
