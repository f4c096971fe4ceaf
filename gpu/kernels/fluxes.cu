// The cycle of multigrid on fluxes, in precision T.

#define BATCH 4

KERNEL circulate(u32 rings, IN(u32) offsets, IN(u32) list, IN(T) of_rings, IN(T) of_faces, AWAITED(T) r,
                 AWAITED(T) potentials) {
    ITEM(ring, rings);
    const T factor = stream(of_rings + ring);
    const u32 first = offsets[ring], end = offsets[ring + 1];
    await_vectors();
    T sum = 0;
    for (u32 i = first; i < end; i += BATCH) {
        u32 entry[BATCH];
        for (u32 j = 0; j < BATCH; j++) entry[j] = i + j < end ? list[i + j] : NONE;
        for (u32 j = 0; j < BATCH; j++)
            sum += entry[j] == NONE ? 0 : SIGNED(entry[j], of_faces[entry[j] >> 1] * r[entry[j] >> 1]);
    }
    potentials[ring] = factor * sum;
}

#define POTENTIAL(rim) ((rim) ? SIGNED(rim, potentials[((rim) >> 1) - 1]) : 0)

KERNEL add_curl(u32 count, IN(uint4) rims, T of_curl, T of_r, T of_x, AWAITED(T) potentials, AWAITED(T) r, AWAITED(T) x) {
    ITEM(face, count);
    const uint4 rim = stream(rims + face);
    await_vectors();
    const T rest = (of_r != 0 ? of_r * r[face] : 0) + (of_x != 0 ? of_x * x[face] : 0);
    x[face] = of_curl * (POTENTIAL(rim.x) + POTENTIAL(rim.y) + POTENTIAL(rim.z) + POTENTIAL(rim.w)) + rest;
}

// A fine face counts in its home, as in the prolongation.
KERNEL restrict_fluxes(u32 count, IN(u32) coarse_links, IN(u32) coarse_faces, IN(u32) coarse_homes, IN(u8) kinds,
                       IN(u32) shares, IN(float) weights, IN(u32) faces, IN(T) of_coarse, IN(T) of_fine, AWAITED(T) r,
                       AWAITED(T) b) {
    ITEM(face, count);
    u32 link = coarse_homes[face];
    await_vectors();
    T total = 0;
    for (u32 turn = 0; turn < 2 && link != NONE; turn++, link = AT(coarse_links, link)) {
        const u32 parent = link >> 5, kind = kinds[parent];
        GLOBAL const u32* list = SHARES(kind, SIDE(link));
        T sum = 0;
        for (u32 i = 0; i < MAX_SHARES && list[i] != NONE; i += BATCH) {
            u32 entry[BATCH];
            for (u32 j = 0; j < BATCH; j++) entry[j] = list[i + j] == NONE ? NONE : AT(faces, (parent << 8) + list[i + j]);
            for (u32 j = 0; j < BATCH; j++) {
                if (entry[j] == NONE || !(entry[j] & HOME)) continue;
                const T weight = WEIGHTS(kind, list[i + j] >> 5, SIDE(list[i + j]))[SIDE(link)];
                sum += SIGNED(entry[j], weight * of_fine[entry[j] >> 2] * r[entry[j] >> 2]);
            }
        }
        total += SIGNED(AT(coarse_faces, link), sum);
    }
    b[face] = of_coarse[face] * total;
}

KERNEL prolong_fluxes(u32 count, IN(u32) homes, IN(u32) coarse_faces, IN(u8) kinds, IN(float) weights, AWAITED(T) coarse,
                      AWAITED(T) x) {
    ITEM(face, count);
    const u32 home = stream(homes + face), parent = home >> 8;
    await_vectors();
    if (home == NONE) return;
    GLOBAL const float* row = WEIGHTS(kinds[parent], home >> 5 & 7, SIDE(home));
    T sum = x[face];
    for (u32 side = 0; side < SIDES; side++) {
        const u32 entry = coarse_faces[parent * SIDES + side];
        sum += entry == NONE || row[side] == 0 ? 0 : SIGNED(entry ^ home, row[side] * coarse[entry >> 2]);
    }
    x[face] = sum;
}
