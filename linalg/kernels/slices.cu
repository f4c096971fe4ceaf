// What packing and products share to find an entry in a slice; `pack.cu` describes those.

// How many of a row's entries a thread has, whose first would be `first`.
FUNCTION u32 share_of(u32 first, u32 end, u32 shift) { return first < end ? ((end - first - 1) >> shift) + 1 : 0; }

// A bit for each thread of the slice that has an entry. In OpenCL slices are never jagged, so the threads agree.
#ifdef __OPENCL_VERSION__
#define takers_of(has_entry) (~0u)
#else
#define takers_of(has_entry) __ballot_sync(~0u, has_entry)
#endif
#define place_among(takers) popcount((takers) & ((1u << (MEMBER % SLICE)) - 1))

