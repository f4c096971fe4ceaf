// Turns the kernels' common subset of C into CUDA or OpenCL.
//
// A group is a CUDA block or an OpenCL work-group. A team is a power of two of consecutive
// threads, at most 32, that share one row. In CUDA the teams of a warp move in step: all of them
// reach each `sync_team`, `any_team` and `FOLD_TEAM`. OpenCL assumes no warp: there a team that
// synchronizes does so with its whole group, and one that folds is a single thread.

#ifdef __OPENCL_VERSION__

#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef uchar u8;
typedef ushort u16;
typedef uint u32;
typedef ulong u64;
#define KERNEL __kernel void
#define FUNCTION static inline
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local
#define RESTRICT restrict
#define MEMBER ((u32)get_local_id(0))
#define MEMBERS ((u32)get_local_size(0))
#define GROUP ((u32)get_group_id(0))
#define GROUPS ((u32)get_num_groups(0))
#define sync_group() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define sync_team() sync_group()
#define any_team(condition) (condition)
// A bit for each lane of the team, if it meets the condition.
#define team_votes(condition) ((u32)(condition))
#define FOLD_TEAM(value, combine) (void)0
// Shared memory whose size the launch gives: a last parameter here, a declaration in CUDA.
#define SIZED_SHARED_PARAMETER(name) , __local double* name
#define SIZED_SHARED(name)
#define stream(pointer) (*(pointer))
#define await_vectors() (void)0
// A 64-bit compare-and-swap. Where there is none it never succeeds.
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#define claim atom_cmpxchg
#else
#define claim(pointer, expected, value) ((value) ^ 1)
#endif

#else

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
#define KERNEL extern "C" __global__ void
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define RESTRICT __restrict__
#define MEMBER threadIdx.x
#define MEMBERS blockDim.x
#define GROUP blockIdx.x
#define GROUPS gridDim.x
#define sync_group() __syncthreads()
#define sync_team() __syncwarp()
#define any_team(condition) __any_sync(~0u, condition)
#define team_votes(condition) (__ballot_sync(~0u, condition) >> (MEMBER % 32 - lane) & ~0u >> (32 - lanes))
#define FOLD_TEAM(value, combine) \
    for (u32 reach = 1; reach < lanes; reach *= 2) value = combine(value, __shfl_xor_sync(~0u, value, reach))
#define SIZED_SHARED_PARAMETER(name)
#define SIZED_SHARED(name) extern __shared__ double name[]
// Reads data that is used once, so that it does not push the vectors out of the cache.
#define stream(pointer) __ldcs(pointer)
// Lets the next kernel start, and waits for the last one to end. Loads of what never changes may come before.
#if __CUDA_ARCH__ >= 900
#define await_vectors() asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory")
#else
#define await_vectors() (void)0
#endif
#define popcount __popc
#define mul_hi __umulhi
#define atomic_add atomicAdd
#define atomic_sub atomicSub
#define atomic_min atomicMin
#define atomic_cmpxchg atomicCAS
#define claim atomicCAS
#define as_ulong (u64)__double_as_longlong
#define INFINITY __int_as_float(0x7f800000)

#endif

#define IN(type) GLOBAL const type* RESTRICT
#define OUT(type) GLOBAL type* RESTRICT
// A vector that may be touched only after `await_vectors`. With RESTRICT, its loads could be moved before that.
#define AWAITED(type) GLOBAL type*
// After an array's name: the least number of values in it, unless it is null. This is a sum of products of
// parameters and constants, and each launch is checked against it.
#define LENGTH(count)
#define THREAD ((u64)GROUP * MEMBERS + MEMBER)
#define THREADS ((u64)GROUPS * MEMBERS)

// The three parameters of a matrix in compressed rows, and a loop over the entries of a row.
#define CSR(a) IN(u32) a##_offsets, IN(u32) a##_columns, IN(double) a##_values
#define FOR_ENTRIES(e, a, row) for (u32 e = a##_offsets[row], e##_end = a##_offsets[(row) + 1]; e < e##_end; e++)

// Names this thread's item in a launch with a thread for each; spare threads return.
#define ITEM(i, count)               \
    if (THREAD >= (count)) return; \
    const u32 i = THREAD

// Names this thread's row in a launch with a team for each. Spare teams get row 0, without `is_row`.
#define TEAM(row, rows, shift)                                  \
    const u32 lanes = 1 << (shift), lane = MEMBER & (lanes - 1); \
    const bool is_row = THREAD >> (shift) < (rows);             \
    const u32 row = is_row ? THREAD >> (shift) : 0

// A loop over this lane's share of a row's entries, if `condition` holds at its start.
#define FOR_SHARE(e, a, row, condition) \
    _Pragma("unroll 4") for (u32 e = a##_offsets[row] + lane, e##_end = (condition) ? a##_offsets[(row) + 1] : 0; e < e##_end; e += lanes)

// Folds the group's values in a fixed order. Every thread gets the result.
#define FOLD_GROUP(value, scratch, combine)                                                       \
    do {                                                                                          \
        scratch[MEMBER] = value;                                                                  \
        sync_group();                                                                             \
        for (u32 reach = GROUP_SIZE / 2; reach > 0; reach /= 2) {                                 \
            if (MEMBER < reach) scratch[MEMBER] = combine(scratch[MEMBER], scratch[MEMBER + reach]); \
            sync_group();                                                                         \
        }                                                                                         \
        value = scratch[0];                                                                       \
        sync_group();                                                                             \
    } while (0)
#define PLUS(a, b) ((a) + (b))

// A permutation of the numbers of up to 31 bits that looks random; the same as the host's.
FUNCTION u32 scramble_bits(u32 x, u32 bits) {
    const u32 mask = (1u << bits) - 1, shift = bits / 2;
    x &= mask;
    x = ((x ^ (x >> shift)) * 0x2c1b3c6du) & mask;
    x = ((x ^ (x >> shift)) * 0x297a2d39u) & mask;
    return x ^ (x >> shift);
}

FUNCTION u32 scramble(u32 x) { return scramble_bits(x, 31); }
