// From a caller's compressed rows to a matrix. A check sets `fault` to 1, from any number of threads.

#define NO_SLOT (~0u)

KERNEL check_offsets(u32 rows, IN(u32) offsets, u32 entries, GLOBAL u32* fault) {
    ITEM(row, rows + 1);
    const u32 start = offsets[row];
    if ((row == 0 && start != 0) || (row == rows ? start != entries : start > offsets[row + 1])) *fault = 1;
}

// A signed column of one word or two, in the bits of a 64-bit one.
FUNCTION u64 column_id(IN(u32) words, u32 is_wide, u32 entry) {
    if (is_wide) return ((GLOBAL const u64*)words)[entry];
    return words[entry] | (words[entry] >> 31 ? (u64)~0u << 32 : 0);
}

KERNEL find_slots(u32 entries, IN(u32) words, u32 is_wide, u64 first, u64 count, u32 listed, IN(u64) ids,
                  IN(u32) id_slots, OUT(u32) slots LENGTH(entries), GLOBAL u32* missing) {
    ITEM(e, entries);
    const u64 id = column_id(words, is_wide, e);
    u32 slot = id - first;
    if (id - first >= count) {
        u32 low = 0;
        for (u32 high = listed; low < high;) {
            const u32 middle = low + (high - low) / 2;
            if (ids[middle] < id) low = middle + 1;
            else high = middle;
        }
        slot = low < listed && ids[low] == id ? id_slots[low] : NO_SLOT;
        if (slot == NO_SLOT) atomic_add(missing, 1u);
    }
    slots[e] = slot;
}

KERNEL list_missing(u32 entries, IN(u32) words, u32 is_wide, IN(u32) slots LENGTH(entries), GLOBAL u32* missing,
                    OUT(u64) list) {
    ITEM(e, entries);
    if (slots[e] == NO_SLOT) list[atomic_sub(missing, 1u) - 1] = column_id(words, is_wide, e);
}

KERNEL check_order(u32 rows, IN(u32) a_offsets, IN(u32) slots, GLOBAL u32* fault) {
    FOR_ROWS(row, rows, 0, a) {
        FOR_SHARE(e, a, row, is_row) if (e + 1 < e_end && slots[e] >= slots[e + 1]) *fault = 1;
    }
}

// Names the node of a row of single entries, its place `i` there, and its range among all values.
#define EXPANDED(row)                                                              \
    const u32 node = row / size, i = row % size, first = offsets[node];            \
    const u32 blocks = offsets[node + 1] - first + has_diagonal, length = blocks * size; \
    const u32 start = (first + has_diagonal * node) * size * size + i * length

// Gives each value of a row the key (column, place), sorts the keys by Shell's method, and counts the columns.
KERNEL sort_keys(u32 rows, u32 size, u32 has_diagonal, IN(u32) offsets, u32 is_transposed, u32 entries, IN(u32) slots,
                 GLOBAL u64* all_keys, OUT(u32) counts LENGTH(rows)) {
    ITEM(row, rows);
    EXPANDED(row);
    GLOBAL u64* keys = all_keys + start;
    for (u32 k = 0; k < length; k++) {
        const u32 block = k / size, j = k % size;
        const bool is_diagonal = has_diagonal && block + 1 == blocks;
        const u32 entry = is_diagonal ? entries + node : first + block, slot = is_diagonal ? node : slots[entry];
        keys[k] = (u64)(slot * size + j) << 32 | (entry * size * size + (is_transposed ? j * size + i : i * size + j));
    }
    u32 gap = 1;
    while (gap < length / 9) gap = 3 * gap + 1;
    for (; gap > 0; gap /= 3) {
        for (u32 k = gap; k < length; k++) {
            const u64 key = keys[k];
            u32 place = k;
            for (; place >= gap && keys[place - gap] > key; place -= gap) keys[place] = keys[place - gap];
            keys[place] = key;
        }
    }
    u32 count = 0;
    for (u32 k = 0; k < length; k++) count += k == 0 || keys[k] >> 32 != keys[k - 1] >> 32;
    counts[row] = count;
}

// `starts` is null if no column repeats.
KERNEL merge_keys(u32 rows, u32 size, u32 has_diagonal, IN(u32) offsets, IN(u64) keys, IN(u32) new_offsets LENGTH(rows),
                  OUT(u32) columns, OUT(u32) places, OUT(u32) starts) {
    ITEM(row, rows);
    EXPANDED(row);
    u32 e = new_offsets[row];
    for (u32 k = start; k < start + length; k++) {
        places[k] = keys[k];
        if (k > start && keys[k] >> 32 == keys[k - 1] >> 32) continue;
        if (starts) starts[e] = k;
        columns[e++] = keys[k] >> 32;
    }
    if (starts && row + 1 == rows) starts[e] = start + length;
}

KERNEL sum_sources(u32 entries, IN(u32) places, IN(u32) starts LENGTH(entries + 1), IN(double) given,
                   OUT(double) values LENGTH(entries)) {
    ITEM(e, entries);
    const u32 start = starts ? starts[e] : e, end = starts ? starts[e + 1] : e + 1;
    double sum = given[places[start]];
    for (u32 k = start + 1; k < end; k++) sum += given[places[k]];
    values[e] = sum;
}

KERNEL take_component(u32 nodes, u32 width, u32 k, IN(double) x, OUT(double) component LENGTH(nodes)) {
    ITEM(node, nodes);
    component[node] = x[node * width + k];
}
