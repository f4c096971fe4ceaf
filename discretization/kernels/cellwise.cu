// Sums over cells in precision T, for a vector x of type X; see `linalg/src/cellwise`.
//
// An entry in its owning cell adds to y itself. Any other *spills*: in the table it has a place in a list that
// is sorted by row, in which `owners` has its row. A second launch adds up the list.

// A thread takes DEPTH lanes, which it loads at once.
#ifdef __OPENCL_VERSION__
#define ALIGNED(bytes)
#else
#define ALIGNED(bytes) __align__(bytes)
#endif
typedef struct ALIGNED(DEPTH * sizeof(T)) { T at[DEPTH]; } Numbers;
typedef struct ALIGNED(DEPTH * 4) { u32 at[DEPTH]; } Entries;

#define FOR_LANES(k) _Pragma("unroll") for (u32 k = 0; k < DEPTH; k++)
#define SPILLS(entry) ((entry) != ABSENT && ((entry) & NOT_OWNER))

// A group takes DEPTH << shift lanes of a batch, and a team of 1 << shift threads takes a row.
KERNEL add_cells(u32 shift, IN(u32) batches, IN(T) all_data,
                 IN(u32) heads, IN(u32) steps, IN(u32) offsets, IN(u32) indices, IN(T) values,
                 IN(u32) from, IN(u32) owners, u32 from_stride, u32 from_owned, u32 from_reach,
                 IN(u32) to, u32 to_stride, u32 to_owned, u32 to_reach,
                 IN(T) rows, T factor, IN(X) x, IN(T) given, OUT(T) found, OUT(double) spill_room, OUT(T) y
                 SIZED_SHARED_PARAMETER(shared)) {
    SIZED_SHARED(shared);
    OUT(T) spills = (GLOBAL T*)spill_room;
    const u32 parts = LANES / DEPTH, own = MEMBER & ((1 << shift) - 1), team = MEMBER >> shift, teams = MEMBERS >> shift;
    const u32 batch = (GROUP << shift) / parts, part = (GROUP << shift) % parts + own;
    GLOBAL const u32* head = heads + 3 * batches[2 * batch];
    GLOBAL const Numbers* data = (GLOBAL const Numbers*)all_data + (u64)batches[2 * batch + 1] * parts + part;
    LOCAL Numbers* room = (LOCAL Numbers*)shared + own;
    const u32 last = head[1], inputs = head[2];

    for (u32 row = team; row < inputs; row += teams) {
        const Entries entries = ((GLOBAL const Entries*)from)[(batch * from_stride + row) * parts + part];
        Numbers input;
        FOR_LANES(k) {
            const u32 entry = entries.at[k];
            const bool counts = entry != ABSENT && !(from_reach == OWNERS && (entry & NOT_OWNER));
            const u32 index = counts && (entry & NOT_OWNER) ? owners[entry >> 2] : entry >> 2;
            const T value = !counts ? 0 : index < from_owned ? (T)x[index] : given[index - from_owned];
            input.at[k] = entry & NEGATED ? -value : value;
        }
        room[row << shift] = input;
    }

    for (u32 s = head[0]; s <= last; s++) {
        const uint4 step = ((GLOBAL const uint4*)steps)[s];
        sync_group();
        for (u32 row = team; row < step.z; row += teams) {
            const u32 start = offsets[step.y + row], end = offsets[step.y + row + 1];
            Numbers sum;
            FOR_LANES(k) sum.at[k] = 0;
            if (step.x == CELL) {
                for (u32 e = start; e < end; e++) {
                    const u32 index = indices[e];
                    const Numbers a = data[(index >> COLUMN_BITS) * parts], b = room[index % (1 << COLUMN_BITS) << shift];
                    FOR_LANES(k) sum.at[k] += a.at[k] * b.at[k];
                }
            } else if (step.x == DATA) {
                for (u32 e = start; e < end; e++) {
                    const Numbers b = data[indices[e] * parts];
                    FOR_LANES(k) sum.at[k] += values[e] * b.at[k];
                }
            } else {
                for (u32 e = start; e < end; e++) {
                    const Numbers b = room[indices[e] << shift];
                    FOR_LANES(k) sum.at[k] += values[e] * b.at[k];
                }
            }
            if (s < last) {
                room[(step.w + row) << shift] = sum;
                continue;
            }

            // All loads come before the stores, so that they overlap.
            const Entries entries = ((GLOBAL const Entries*)to)[(batch * to_stride + row) * parts + part];
            FOR_LANES(k) {
                const u32 entry = entries.at[k], index = entry >> 2;
                if ((entry & NEGATED) && to_reach != SQUARES) sum.at[k] = -sum.at[k];
                if (!(entry & NOT_OWNER) && index < to_owned) sum.at[k] = y[index] + (rows ? factor * rows[index] : factor) * sum.at[k];
            }
            FOR_LANES(k) {
                const u32 entry = entries.at[k], index = entry >> 2;
                if (entry & NOT_OWNER) {
                    if (entry != ABSENT && to_reach != OWNERS) spills[index] = sum.at[k];
                } else if (index < to_owned) y[index] = sum.at[k];
                else found[index - to_owned] = sum.at[k];
            }
        }
    }
}

// The first spill of each row adds them all.
KERNEL add_spills(u32 count, IN(u32) owners LENGTH(count), IN(double) spill_room, IN(T) rows, T factor, OUT(T) y) {
    IN(T) spills = (GLOBAL const T*)spill_room;
    ITEM(first, count);
    const u32 row = owners[first];
    if (first > 0 && owners[first - 1] == row) return;
    T sum = spills[first];
    for (u32 i = first + 1; i < count && owners[i] == row; i++) sum += spills[i];
    y[row] += (rows ? factor * rows[row] : factor) * sum;
}

KERNEL count_spills(u32 count, IN(u32) entries LENGTH(count), GLOBAL u32* counts) {
    ITEM(e, count);
    if (SPILLS(entries[e])) atomic_add(counts + (entries[e] >> 2), 1u);
}

// Drops each spilling entry into its row's range, in any order.
KERNEL list_spills(u32 count, IN(u32) entries LENGTH(count), IN(u32) offsets, GLOBAL u32* counts, OUT(u32) list) {
    ITEM(e, count);
    const u32 row = entries[e] >> 2;
    if (SPILLS(entries[e])) list[offsets[row] + atomic_sub(counts + row, 1u) - 1] = e;
}

// An entry's place is the number of earlier ones in its row, which makes the order certain.
KERNEL place_spills(u32 count, IN(u32) offsets, IN(u32) list, OUT(u32) entries LENGTH(count), OUT(u32) owners) {
    ITEM(e, count);
    const u32 entry = entries[e], row = entry >> 2;
    if (!SPILLS(entry)) return;
    u32 place = offsets[row];
    for (u32 i = place, end = offsets[row + 1]; i < end; i++) place += list[i] < e;
    owners[place] = row;
    entries[e] = place << 2 | (entry & 3);
}

KERNEL add_rows(u32 count, IN(u32) rows LENGTH(count), T factor, IN(X) x, OUT(T) y) {
    ITEM(i, count);
    y[rows[i]] += factor * x[rows[i]];
}

KERNEL invert(u32 count, T factor, IN(T) x LENGTH(count), OUT(T) y LENGTH(count)) {
    ITEM(i, count);
    y[i] = x[i] > 0 ? factor / x[i] : 0;
}
