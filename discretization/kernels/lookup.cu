// The value of a table: its count of rows, whether it is linear between them, the breaks, and the values.
FUNCTION double lookup(IN(double) table, double x) {
    const u32 count = table[0];
    IN(double) breaks = table + 2;
    IN(double) values = breaks + count;
    u32 row = 0;
    for (u32 end = count; row + 1 < end;) {
        const u32 middle = (row + end) / 2;
        if (breaks[middle] <= x) row = middle;
        else end = middle;
    }
    if (x != x) return x;
    if (table[1] == 0 || x <= breaks[row] || row + 1 == count) return values[row];
    return values[row] + (values[row + 1] - values[row]) * ((x - breaks[row]) / (breaks[row + 1] - breaks[row]));
}
