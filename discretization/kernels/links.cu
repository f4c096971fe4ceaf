// Reading the tables of `src/fluxes/tables.rs`, whose rows have SIDES sides.

#define LINK(cell, side, corner) ((cell) << 5 | (side) << 2 | (corner))
#define SIDE(link) ((link) >> 2 & 7)
#define AT(table, link) table[((link) >> 5) * SIDES + SIDE(link)]
#define CORNERS(entry) ((entry) & TRIANGLE ? 3 : 4)
#define SIGNED(entry, value) ((entry) & INWARD ? -(value) : (value))
#define WEIGHTS(kind, child, side) (weights + (((kind) * 8 + (child)) * MAX_SIDES + (side)) * MAX_SIDES)
#define SHARES(kind, side) (shares + ((kind) * MAX_SIDES + (side)) * MAX_SHARES)

// A vector with its ghosts, and its value in a face.
#define WITH_GHOSTS(v) u32 v##_owned, AWAITED(T) v LENGTH(v##_owned), AWAITED(T) v##_ghosts
#define VALUE(v, face) (*(!SPLIT || (face) < v##_owned ? v + (face) : v##_ghosts + ((face) - v##_owned)))

