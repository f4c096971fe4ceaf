// Prefix sums and gathers.
//
// A prefix sum takes two launches. Each group has a span of the counts: first it sums them, then
// it adds up the spans before its own and walks through its span tile by tile.

#define RUN 8  // consecutive counts of one thread in a tile

KERNEL sum_spans(u32 count, u32 span, IN(u32) counts, OUT(u32) sums, OUT(u64) parts) {
    SHARED u64 scratch[GROUP_SIZE];
    const u64 end = min((u64)count, (u64)(GROUP + 1) * span);
    u64 sum = 0, top = 0;
    for (u64 i = (u64)GROUP * span + MEMBER; i < end; i += GROUP_SIZE) {
        sum += counts[i];
        top = max(top, (u64)counts[i]);
    }
    FOLD_GROUP(sum, scratch, PLUS);
    FOLD_GROUP(top, scratch, max);
    if (MEMBER == 0) {
        sums[GROUP] = sum;
        parts[2 * GROUP] = sum;
        parts[2 * GROUP + 1] = top;
    }
}

KERNEL scan_spans(u32 count, u32 span, IN(u32) counts, IN(u32) sums, OUT(u32) offsets) {
    // A tile passes through shared memory, so that neighbouring threads touch neighbouring words of the arrays.
    SHARED u32 scratch[GROUP_SIZE], staged[(RUN + 1) * GROUP_SIZE];
#define STAGED(i) staged[(i) + (i) / RUN]
    u32 before = 0;
    for (u32 group = MEMBER; group < GROUP; group += GROUP_SIZE) before += sums[group];
    FOLD_GROUP(before, scratch, PLUS);
    if (THREAD == 0) offsets[0] = 0;

    const u64 end = min((u64)count, (u64)(GROUP + 1) * span);
    for (u64 tile = (u64)GROUP * span; tile < end; tile += RUN * GROUP_SIZE) {
        for (u32 i = MEMBER; i < RUN * GROUP_SIZE; i += GROUP_SIZE) STAGED(i) = tile + i < end ? counts[tile + i] : 0;
        sync_group();
        u32 running[RUN], own = 0;
        for (u32 k = 0; k < RUN; k++) running[k] = own += STAGED(RUN * MEMBER + k);
        scratch[MEMBER] = own;
        sync_group();
        for (u32 reach = 1; reach < GROUP_SIZE; reach *= 2) {
            const u32 left = MEMBER >= reach ? scratch[MEMBER - reach] : 0;
            sync_group();
            scratch[MEMBER] += left;
            sync_group();
        }
        for (u32 k = 0; k < RUN; k++) STAGED(RUN * MEMBER + k) = before + scratch[MEMBER] - own + running[k];
        before += scratch[GROUP_SIZE - 1];
        sync_group();
        for (u32 i = MEMBER; i < RUN * GROUP_SIZE; i += GROUP_SIZE)
            if (tile + i < end) offsets[tile + i + 1] = STAGED(i);
    }
}

KERNEL gather_words(u32 count, IN(u32) source, IN(u32) indices, u32 words, OUT(u32) target LENGTH(count)) {
    ITEM(i, count);
    target[i] = source[(u64)indices[i / words] * words + i % words];
}
