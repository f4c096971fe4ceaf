// The cycle of multigrid on fluxes, in precision T.

#define BATCH 4

KERNEL circulate(u32 rings, IN(u32) offsets LENGTH(rings + 1), IN(u32) list, IN(T) of_rings LENGTH(rings),
                 IN(T) of_faces, WITH_GHOSTS(r), AWAITED(T) potentials LENGTH(rings)) {
    ITEM(ring, rings);
    const T factor = stream(of_rings + ring);
    const u32 first = offsets[ring], end = offsets[ring + 1];
    await_vectors();
    T sum = 0;
    for (u32 i = first; i < end; i += BATCH) {
        u32 entry[BATCH];
        for (u32 j = 0; j < BATCH; j++) entry[j] = i + j < end ? list[i + j] : NONE;
        for (u32 j = 0; j < BATCH; j++)
            sum += entry[j] == NONE ? 0 : SIGNED(entry[j], of_faces[entry[j] >> 1] * VALUE(r, entry[j] >> 1));
    }
    potentials[ring] = factor * sum;
}

#define POTENTIAL(edge) ((edge) ? SIGNED(edge, potentials[((edge) >> 1) - 1]) : 0)

KERNEL add_curl(u32 count, IN(u32) edges LENGTH(4 * count), T of_curl, T of_r, T of_x, AWAITED(T) potentials,
                AWAITED(T) r LENGTH(count), AWAITED(T) x LENGTH(count)) {
    ITEM(face, count);
    const uint4 edge = stream((GLOBAL const uint4*)edges + face);
    await_vectors();
    const T rest = (of_r != 0 ? of_r * r[face] : 0) + (of_x != 0 ? of_x * x[face] : 0);
    x[face] = of_curl * (POTENTIAL(edge.x) + POTENTIAL(edge.y) + POTENTIAL(edge.z) + POTENTIAL(edge.w)) + rest;
}

// A fine face counts in its owner, as in the prolongation.
KERNEL restrict_fluxes(u32 count, u32 parents, IN(u32) coarse_links, IN(u32) coarse_faces,
                       IN(u32) coarse_owners LENGTH(count), IN(u8) kinds LENGTH(parents), IN(u32) shares,
                       IN(float) weights, IN(u32) faces LENGTH(8 * parents * SIDES), IN(T) of_coarse LENGTH(count),
                       IN(T) of_fine, AWAITED(T) r, WITH_GHOSTS(b)) {
    ITEM(face, count);
    u32 link = coarse_owners[face];
    await_vectors();
    T total = 0;
    for (u32 turn = 0; turn < 2 && link != NONE; turn++, link = AT(coarse_links, link)) {
        if (link >> 5 >= parents) continue;
        const u32 parent = link >> 5, kind = kinds[parent];
        GLOBAL const u32* list = SHARES(kind, SIDE(link));
        T sum = 0;
        for (u32 i = 0; i < MAX_SHARES && list[i] != NONE; i += BATCH) {
            u32 entry[BATCH];
            for (u32 j = 0; j < BATCH; j++) entry[j] = list[i + j] == NONE ? NONE : AT(faces, (parent << 8) + list[i + j]);
            for (u32 j = 0; j < BATCH; j++) {
                if (entry[j] == NONE || !(entry[j] & OWNER)) continue;
                const T weight = WEIGHTS(kind, list[i + j] >> 5, SIDE(list[i + j]))[SIDE(link)];
                sum += SIGNED(entry[j], weight * of_fine[entry[j] >> 2] * r[entry[j] >> 2]);
            }
        }
        total += SIGNED(AT(coarse_faces, link), sum);
    }
    VALUE(b, face) = of_coarse[face] * total;
}

KERNEL prolong_fluxes(u32 count, IN(u32) owners LENGTH(count), IN(u32) coarse_faces, IN(u8) kinds, IN(float) weights,
                      T factor, WITH_GHOSTS(coarse), AWAITED(T) x LENGTH(count)) {
    ITEM(face, count);
    const u32 owner = stream(owners + face), parent = owner >> 8;
    await_vectors();
    if (owner == NONE) return;
    GLOBAL const float* row = WEIGHTS(kinds[parent], owner >> 5 & 7, SIDE(owner));
    T sum = x[face];
    for (u32 side = 0; side < SIDES; side++) {
        const u32 entry = coarse_faces[parent * SIDES + side];
        sum += entry == NONE || row[side] == 0 ? 0 : SIGNED(entry ^ owner, factor * row[side] * VALUE(coarse, entry >> 2));
    }
    x[face] = sum;
}
