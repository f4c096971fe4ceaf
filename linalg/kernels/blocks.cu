// Compressed rows whose entries lie in full blocks of `height` rows and `width` columns; `gpu/blocks.rs` tells more.

// Makes the graph of the blocks, or sets `fault` if they are not full and in ascending order.
KERNEL find_blocks(u32 rows, u32 shift, IN(u32) a_offsets LENGTH(rows + 1), IN(u32) a_columns, u32 height, u32 width,
                   OUT(u32) offsets, OUT(u32) columns, OUT(double) places, GLOBAL u32* fault) {
    FOR_ROWS(row, rows, shift, a) {
        const u32 node = row / height, i = row - node * height, area = height * width;
        const u32 first = a_offsets[node * height], end = a_offsets[(node + 1) * height];
        const u32 start = a_offsets[row], length = a_offsets[row + 1] - start;
        bool fits = first % area == 0 && length % width == 0 && (u64)length * height == end - first;
        for (u32 k = lane; is_row && fits && k * width < length; k += lanes) {
            const u32 lead = a_columns[first + k * width], block = first / area + k;
            fits = lead % width == 0 && (k == 0 || a_columns[first + k * width - 1] < lead);
            for (u32 j = 0; j < width; j++) fits &= a_columns[start + k * width + j] == lead + j;
            if (i == 0) columns[block] = lead / width, places[block] = block;
        }
        if (is_row && !fits) *fault = 1;
        if (is_row && i == 0 && lane == 0) offsets[node + 1] = end / area;
    }
}

// For each node the blocks of all its entries, which so repeat. The last node may lack some rows.
KERNEL name_blocks(u32 entries, u32 rows, IN(u32) a_offsets LENGTH(rows + 1), IN(u32) a_columns LENGTH(entries),
                   u32 height, u32 width, OUT(u32) offsets, OUT(u32) columns LENGTH(entries)) {
    ITEM(i, max(entries, rows));
    if (i < entries) columns[i] = a_columns[i] / width;
    if ((u64)i * height < rows) offsets[i + 1] = a_offsets[min(rows, (i + 1) * height)];
}

// Puts the entries into the blocks of a graph, which start as zeros.
KERNEL fill_blocks(u32 rows, u32 shift, CSR(a), u32 height, u32 width, IN(u32) offsets, IN(u32) columns,
                   OUT(double) values) {
    FOR_ROWS(row, rows, shift, a) {
        const u32 start = offsets[row / height], end = offsets[row / height + 1];
        const u32 first = (start * height + row % height * (end - start)) * width;
        FOR_SHARE(e, a, row, is_row) {
            const u32 column = a_columns[e];
            values[first + count_below(columns, start, end, column / width) * width + column % width] = a_values[e];
        }
    }
}

// A team takes a row of the transpose, given the transpose `t` of the graph.
KERNEL transpose_blocks(u32 rows, u32 shift, IN(u32) a_offsets, IN(double) a_values, u32 height, u32 width, CSR(t),
                        OUT(u32) offsets LENGTH(rows + 1), OUT(u32) columns, OUT(double) values) {
    TEAM(row, rows, shift);
    const u32 j = row % width, start = t_offsets[row / width];
    const u32 length = is_row ? (t_offsets[row / width + 1] - start) * height : 0;
    const u32 first = start * height * width + j * length;
    for (u32 k = lane; k < length; k += lanes) {
        const u32 node = t_columns[start + k / height], block = t_values[start + k / height], i = k % height;
        const u32 from = a_offsets[node], blocks = a_offsets[node + 1] - from;
        columns[first + k] = node * height + i;
        values[first + k] = a_values[(from * height + i * blocks + block - from) * width + j];
    }
    if (is_row && lane == 0) offsets[row + 1] = first + length;
}

// The values of `NodeOps::node_graph`, one for each block. A ghost's column becomes the node's own.
KERNEL weigh_blocks(u32 nodes, u32 shift, u32 size, IN(u32) a_offsets LENGTH(nodes + 1), OUT(u32) columns,
                    IN(double) entries, IN(double) inverse LENGTH(nodes * size), OUT(double) weights) {
    FOR_ROWS(node, nodes, shift, a) {
        const u32 start = a_offsets[node], blocks = is_row ? a_offsets[node + 1] - start : 0;
        for (u32 k = lane; k < blocks; k += lanes) {
            const u32 other = columns[start + k];
            double largest = 0;
            for (u32 j = 0; other < nodes && j < size; j++) {
                const double scale = inverse[other * size + j];
                for (u32 i = 0; i < size; i++) {
                    const double entry = entries[(start * size + i * blocks + k) * size + j];
                    largest = fmax(largest, (entry * inverse[node * size + i]) * (entry * scale));
                }
            }
            weights[start + k] = -sqrt(largest);
            if (other >= nodes) columns[start + k] = node;
        }
    }
}
