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

KERNEL evaluate(u32 cells, u32 points, u32 first, IN(u32) places LENGTH(first + cells), IN(double) weights LENGTH(points),
                IN(double) numbers, SOURCES OUT(double) outputs LENGTH(cells * points)) {
    ITEM(item, cells * points);
    const u32 point = item % points;
    const u64 place = places[first + item / points];
    BODY
}
