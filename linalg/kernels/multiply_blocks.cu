// The values of C = AB, where A has blocks of HEIGHT x INNER, and B of INNER x `width`.
//
// The offsets and columns that come in are those of the three graphs. A team takes a node of C, and a lane SPAN columns
// of one block at a time. It looks for that block in each row of B that A names, and sums in registers.

#define FOR_EACH(i, count) _Pragma("unroll") for (u32 i = 0; i < count; i++)

KERNEL multiply_blocks(u32 nodes, u32 shift, u32 width, CSR(a), CSR(b), IN(u32) c_offsets LENGTH(nodes + 1),
                       IN(u32) c_columns, OUT(u32) offsets, OUT(u32) columns, OUT(double) values) {
    TEAM(node, nodes, shift);
    if (!is_row) return;
    const u32 start = c_offsets[node], length = (c_offsets[node + 1] - start) * width, first = start * HEIGHT * width;
    const u32 a_start = a_offsets[node], a_blocks = a_offsets[node + 1] - a_start;
    for (u32 i = lane; i < HEIGHT; i += lanes) offsets[node * HEIGHT + i + 1] = first + (i + 1) * length;

    for (u32 k = lane * SPAN; k < length; k += lanes * SPAN) {
        const u32 target = c_columns[start + k / width], j = k % width;
        double sums[HEIGHT][SPAN] = {{0}};
        for (u32 e = 0; e < a_blocks; e++) {
            const u32 inner = a_columns[a_start + e], low = b_offsets[inner], high = b_offsets[inner + 1];
            const u32 place = count_below(b_columns, low, high, target);
            if (low + place == high || b_columns[low + place] != target) continue;
            GLOBAL const double* left = a_values + (a_start * HEIGHT + e) * INNER;
            GLOBAL const double* right = b_values + (low * INNER + place) * width + j;
            FOR_EACH(m, INNER) {
                double factors[SPAN];
                FOR_EACH(s, SPAN) factors[s] = right[m * (high - low) * width + s];
                FOR_EACH(i, HEIGHT) {
                    const double value = left[i * a_blocks * INNER + m];
                    FOR_EACH(s, SPAN) sums[i][s] += value * factors[s];
                }
            }
        }
        FOR_EACH(i, HEIGHT) FOR_EACH(s, SPAN) {
            columns[first + i * length + k + s] = target * width + j + s;
            values[first + i * length + k + s] = sums[i][s];
        }
    }
}
