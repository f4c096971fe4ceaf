// The set-up of multigrid on fluxes.

// See `Refinement`.
#define NAME(cell) ((cell) < 8 * parents ? (cell) : ghost_names[(cell) - 8 * parents])

// The links of the children, and for each owned one a bit and a count of the faces that it owns.
KERNEL refine_links(u32 cells, u32 parents, IN(u32) coarse_links, IN(u8) kinds, IN(u32) ghost_names, IN(u32) ghost_cells,
                    IN(u8) is_lower, IN(u32) places, IN(u32) shares, OUT(u32) links LENGTH(cells * SIDES),
                    OUT(u8) owned_sides LENGTH(8 * parents), OUT(u32) counts LENGTH(8 * parents)) {
    ITEM(cell, cells);
    const u32 owned = 8 * parents, name = NAME(cell), parent = name >> 3;
    u32 bits = 0;
    for (u32 side = 0; side < SIDES; side++) {
        const u32 place = places[(kinds[parent] * 8 + (name & 7)) * MAX_SIDES + side];
        u32 link = place == NONE ? NONE : place & OUTER ? coarse_links[parent * SIDES + SIDE(place)] : (parent << 8) + place;
        if (link != NONE && place & OUTER) {
            // Corner k here is corner twist − k there.
            const u32 corners = CORNERS(place), twist = link & 3, piece = place >> 5 & 3;
            const u32 other = SHARES(kinds[link >> 5], SIDE(link))[piece < corners ? (twist + corners - piece) % corners : piece];
            link = (link >> 5 << 8) + (other & ~3u) + (twist + (place & 3) + (other & 3)) % corners;
        }
        bool is_foreign = false;
        if (link != NONE && link >> 5 >= owned) {
            const u32 ghost = ghost_cells[(link >> 5) - owned];
            link = ghost == NONE ? NONE : ghost << 5 | (link & 31);
            is_foreign = ghost != NONE && is_lower[ghost - owned];
        }
        links[cell * SIDES + side] = link;
        bits |= (u32)(place != NONE && link >> 5 > cell && !is_foreign) << side;
    }
    if (cell >= owned) return;
    owned_sides[cell] = bits;
    counts[cell] = popcount(bits);
}

KERNEL number_faces(u32 cells, IN(u32) coarse_faces, IN(u8) kinds, IN(u32) places, IN(u32) links, IN(u8) owned_sides,
                    IN(u32) starts, IN(u8) inward, OUT(u32) faces, OUT(u32) owners) {
    ITEM(i, cells * SIDES);
    const u32 cell = i / SIDES, side = i % SIDES, place = places[(kinds[cell >> 3] * 8 + (cell & 7)) * MAX_SIDES + side];
    if (place == NONE) {
        faces[i] = NONE;
        return;
    }
    const bool is_owner = owned_sides[cell] >> side & 1;
    const bool is_essential = place & OUTER && coarse_faces[(cell >> 3) * SIDES + SIDE(place)] == NONE;
    const u32 owner = is_owner ? LINK(cell, side, 0) : links[i], sign = inward ? inward[cell] >> side & 1 : !is_owner;
    const u32 face = owner >> 5 >= cells ? 0 : starts[owner >> 5] + popcount(owned_sides[owner >> 5] & ((1u << SIDE(owner)) - 1));
    faces[i] = is_essential ? NONE : face << 2 | (is_owner ? OWNER : 0) | sign;
    if (is_owner) owners[face] = is_essential ? NONE : owner | sign;
}

KERNEL overwrite_rows(u32 count, u32 width, IN(u32) rows LENGTH(count), IN(u32) values LENGTH(count * width),
                      OUT(u32) table) {
    ITEM(i, count * width);
    table[rows[i / width] * width + i % width] = values[i];
}

// A rank has this many `parents` and `owned` faces.
#define LEVEL u32 parents, u32 owned, IN(u32) links, IN(u32) faces, IN(u32) owners, IN(u32) ghost_names, IN(u8) kinds, IN(u32) across
#define OF_LEVEL parents, owned, links, faces, owners, ghost_names, kinds, across
#define ACROSS(link) across[(kinds[NAME((link) >> 5) >> 3] * MAX_SIDES + SIDE(link)) * 4 + ((link) & 3)]

// See `Overlapped`. The loop names the `column` and the `value` of each entry in a face's row.
#define OVERLAPPED u32 owned, CSR(a), CSR(ghost), IN(u32) ghost_slots
#define FOR_ROW(face, statements)                                                                     \
    if ((face) < owned) FOR_ENTRIES(e, a, face) {                                                     \
        const u32 column = a_columns[e] < owned ? a_columns[e] : ghost_slots[a_columns[e] - owned];   \
        const double value = a_values[e];                                                             \
        statements                                                                                    \
    } else FOR_ENTRIES(e, ghost, (face) - owned) {                                                    \
        const u32 column = ghost_columns[e];                                                          \
        const double value = ghost_values[e];                                                         \
        statements                                                                                    \
    }

// Goes round an edge of a face, first into the face's owner. Returns the ring's length, or 0 if no
// ring with an owned face starts here. If there is room for it in `list`, it is written there and into `edges`.
FUNCTION u32 walk(u32 at, u32 ring, LEVEL, GLOBAL u32* list, GLOBAL u32* edges) {
    const bool is_open = AT(links, at) == NONE;
    u32 entry = AT(faces, at) ^ INWARD, edge = at & 3, length = 0;
    const u32 first = entry >> 2;
    bool has_owned = false;
    while (true) {
        if (list) {
            list[length] = entry >> 2 << 1 | (entry & INWARD);
            edges[(entry & ~3u) + edge] = (ring + 1) << 1 | (entry & INWARD);
        }
        length++;
        has_owned |= entry >> 2 < owned;
        if (at == NONE) return has_owned ? length : 0;
        const u32 turn = ACROSS(at), out = (at & ~31u) | (turn & 31), next = AT(links, out), corners = CORNERS(turn);
        entry = AT(faces, out);
        if (entry >> 2 == first) return has_owned ? length : 0;
        if (entry == NONE || (next == NONE ? !is_open || entry >> 2 < first : !is_open && entry >> 2 < first)) return 0;
        at = next == NONE ? NONE : (next & ~3u) | ((next & 3) + 2 * corners - (out & 3) - 1) % corners;
        edge = (entry & OWNER ? out : at) & 3;
    }
}

// For each face, the rings that start there: a bit for each one's edge, their count, and their lengths' sum.
KERNEL count_rings(u32 count, LEVEL, OUT(u8) starting LENGTH(count), OUT(u32) rings LENGTH(count),
                   OUT(u32) lengths LENGTH(count)) {
    ITEM(face, count);
    const u32 owner = owners[face];
    u32 bits = 0, sum = 0;
    for (u32 edge = 0; edge < 4 && owner != NONE && ACROSS((owner & ~3u) | edge) != NONE; edge++) {
        const u32 length = walk((owner & ~3u) | edge, 0, OF_LEVEL, 0, 0);
        bits |= (u32)(length > 0) << edge;
        sum += length;
    }
    starting[face] = bits;
    rings[face] = popcount(bits);
    lengths[face] = sum;
}

KERNEL list_rings(u32 count, LEVEL, IN(u8) starting LENGTH(count), IN(u32) first_rings LENGTH(count),
                  IN(u32) first_entries LENGTH(count), OUT(u32) offsets, GLOBAL u32* list, GLOBAL u32* edges) {
    ITEM(face, count);
    u32 ring = first_rings[face], end = first_entries[face];
    if (face == 0) offsets[0] = 0;
    for (u32 bits = starting[face]; bits; bits &= bits - 1) {
        const u32 edge = popcount(~bits & (bits - 1));
        end += walk((owners[face] & ~3u) | edge, ring, OF_LEVEL, list + end, edges);
        offsets[++ring] = end;
    }
}

// Only neighbours in a ring share a cell. Each group leaves the extremes of the cancellation.
KERNEL ring_energies(u32 rings, IN(u32) offsets, IN(u32) list, OVERLAPPED, OUT(double) diagonal LENGTH(rings),
                     OUT(double) inverse LENGTH(rings), OUT(double) parts) {
    SHARED double scratch[GROUP_SIZE];
    double least = INFINITY, most = 0;
    for (u64 ring = THREAD; ring < rings; ring += THREADS) {
        const u32 start = offsets[ring], end = offsets[ring + 1];
        double own = 0, coupling = 0;
        u32 owned_faces = 0;
        for (u32 i = start; i < end; i++) {
            const u32 entry = list[i], next = i + 1 < end ? list[i + 1] : end - start > 2 ? list[start] : NONE;
            owned_faces += entry >> 1 < owned;
            FOR_ROW(entry >> 1, {
                if (column == entry >> 1) own += value;
                if (column == next >> 1) coupling += SIGNED(entry ^ next, value);
            })
        }
        const double energy = own + 2 * coupling;
        diagonal[ring] = energy * ((double)owned_faces / (end - start));
        inverse[ring] = energy > 0 ? 1 / energy : 0;
        least = fmin(least, own / fabs(energy));
        most = fmax(most, own / fabs(energy));
    }
    FOLD_GROUP(least, scratch, fmin);
    FOLD_GROUP(most, scratch, fmax);
    if (MEMBER == 0) parts[2 * GROUP] = least, parts[2 * GROUP + 1] = most;
}

// Each parent's share of PᵀAP, in outward fluxes. A diagonal entry of A counts in its face's owner.
// First a thread takes one side of a child, for its row of AP; then one entry of the parent.
#define FAMILY (8 * SIDES)
KERNEL coarsen_cells(u32 parents, IN(u32) faces, IN(u8) kinds, IN(float) weights, OVERLAPPED,
                     OUT(double) matrices LENGTH(parents * SIDES * SIDES)) {
    SHARED double products[GROUP_SIZE][SIDES];
    const u32 parent = GROUP * (GROUP_SIZE / FAMILY) + MEMBER / FAMILY, member = MEMBER % FAMILY;
    const bool is_parent = parent < parents && MEMBER < GROUP_SIZE / FAMILY * FAMILY;
    const u32 kind = is_parent ? kinds[parent] : 0, child = member / SIDES;
    const u32 own = is_parent ? faces[parent * FAMILY + member] : NONE;

    u32 held[SIDES];
    double row[SIDES];
    for (u32 k = 0; k < SIDES; k++) held[k] = own == NONE ? NONE : faces[parent * FAMILY + child * SIDES + k], row[k] = 0;
    if (own != NONE) {
        FOR_ROW(own >> 2, {
            const double counted = column != own >> 2 || own & OWNER ? value : 0;
            for (u32 k = 0; k < SIDES; k++) row[k] = held[k] >> 2 == column ? counted : row[k];
        })
    }
    for (u32 j = 0; j < SIDES; j++) {
        double sum = 0;
        for (u32 k = 0; k < SIDES; k++) sum += SIGNED(own ^ held[k], row[k]) * WEIGHTS(kind, child, k)[j];
        products[MEMBER][j] = sum;
    }
    sync_group();
    if (!is_parent || member >= SIDES * SIDES) return;
    double sum = 0;
    for (u32 m = 0; m < FAMILY; m++)
        sum += WEIGHTS(kind, m / SIDES, m % SIDES)[member / SIDES] * products[MEMBER - member + m][member % SIDES];
    matrices[(u64)parent * SIDES * SIDES + member] = sum;
}

// A face's row: its diagonal, and the other faces of its cells. Without `offsets`, only the length.
KERNEL join_cells(u32 count, IN(u32) links, IN(u32) faces, IN(u32) owners LENGTH(count), IN(double) matrices,
                  IN(u32) offsets LENGTH(count), OUT(u32) columns, OUT(double) values) {
    ITEM(face, count);
    const u32 start = offsets ? offsets[face] : 0;
    u32 link = owners[face], end = start + (link != NONE);
    double diagonal = 0;
    for (u32 turn = 0; turn < 2 && link != NONE; turn++, link = AT(links, link)) {
        GLOBAL const double* row = matrices + ((u64)(link >> 5) * SIDES + SIDE(link)) * SIDES;
        for (u32 k = 0; k < SIDES; k++) {
            const u32 other = faces[(link >> 5) * SIDES + k];
            if (other == NONE || k == SIDE(link)) continue;
            if (offsets) columns[end] = other >> 2, values[end] = SIGNED(AT(faces, link) ^ other, row[k]);
            end++;
        }
        if (offsets) diagonal += row[SIDE(link)];
    }
    if (!offsets) columns[face] = end;
    else if (end > start) columns[start] = face, values[start] = diagonal;
}

// `length` pairs of a global column and a value for each listed row.
KERNEL pack_rows(u32 count, u32 length, IN(u32) list, CSR(a), u64 first, u32 owned, IN(u64) ghost_ids,
                 OUT(double) packed LENGTH(2 * count)) {
    ITEM(i, count);
    const u32 row = list[i / length], e = a_offsets[row] + i % length;
    const bool is_entry = e < a_offsets[row + 1];
    const u32 column = is_entry ? a_columns[e] : 0;
    packed[2 * i] = !is_entry ? -1.0 : (double)(column < owned ? first + column : ghost_ids[column - owned]);
    packed[2 * i + 1] = is_entry ? a_values[e] : 0;
}

// `sorted` has each ghost's id and slot, by ascending id.
KERNEL unpack_rows(u32 count, IN(double) packed LENGTH(2 * count), u64 first, u32 owned, u32 ghosts,
                   IN(u64) sorted LENGTH(2 * ghosts), OUT(u32) columns LENGTH(count), OUT(double) values LENGTH(count)) {
    ITEM(i, count);
    const u64 id = packed[2 * i] < 0 ? ~(u64)0 : (u64)packed[2 * i];
    u32 low = 0;
    for (u32 high = ghosts; low < high;) {
        const u32 middle = (low + high) / 2;
        if (sorted[2 * middle] < id) low = middle + 1;
        else high = middle;
    }
    const bool is_ghost = low < ghosts && sorted[2 * low] == id;
    columns[i] = id - first < owned ? (u32)(id - first) : is_ghost ? (u32)sorted[2 * low + 1] : NONE;
    values[i] = packed[2 * i + 1];
}
