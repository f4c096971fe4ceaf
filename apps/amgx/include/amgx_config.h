/* The modes of the AMGX 2.5 interface, as Halogrid offers it. The names and values are AMGX's. */
#ifndef __AMGX_CONFIG_H_INCLUDE__
#define __AMGX_CONFIG_H_INCLUDE__

typedef enum { AMGX_host = 0, AMGX_device = 1, AMGX_memorySpaceNum = 16 } AMGX_MemorySpace;

typedef enum {
    AMGX_double = 0, AMGX_float = 1, AMGX_int = 2, AMGX_doublecomplex = 3, AMGX_complex = 4, AMGX_usint = 5,
    AMGX_uint = 6, AMGX_uint64 = 7, AMGX_int64 = 8, AMGX_bool = 9, AMGX_scalarPrecisionNum = 16
} AMGX_ScalarPrecision;

typedef enum {
    AMGX_vecDouble = 0, AMGX_vecFloat = 1, AMGX_vecInt = 2, AMGX_vecDoubleComplex = 3, AMGX_vecComplex = 4,
    AMGX_vecUSInt = 5, AMGX_vecUInt = 6, AMGX_vecUInt64 = 7, AMGX_vecInt64 = 8, AMGX_vecBool = 9,
    AMGX_vecPrecisionNum = 16, AMGX_VecPrecisionInst = 17
} AMGX_VecPrecision;

typedef enum {
    AMGX_matDouble = 0, AMGX_matFloat = 1, AMGX_matInt = 2, AMGX_matDoubleComplex = 3, AMGX_matComplex = 4,
    AMGX_matPrecisionNum = 16, AMGX_MatPrecisionInst = 17
} AMGX_MatPrecision;

typedef enum {
    AMGX_indInt = 2, AMGX_indInt64 = 8, AMGX_indPrecisionNum = 16, AMGX_IndPrecisionInst = 17
} AMGX_IndPrecision;

/* A mode has a hexadecimal digit for each of these, from the lowest: memory, vectors, matrix, indices. */
typedef enum {
    AMGX_MemorySpaceBase = 0x1, AMGX_VecPrecisionBase = 0x10, AMGX_MatPrecisionBase = 0x100,
    AMGX_IndPrecisionBase = 0x1000,
    AMGX_MemorySpaceSize = 16, AMGX_VecPrecisionSize = 16, AMGX_MatPrecisionSize = 16, AMGX_IndPrecisionSize = 16
} AMGX_ModeNums;

#define AMGX_ASSEMBLE_MODE(memory, vectors, matrix, indices) \
    ((int)(memory) | (int)(vectors) << 4 | (int)(matrix) << 8 | (int)(indices) << 12)

/* One digit of a mode, and the mode with another such digit. `part` is a type, such as AMGX_MatPrecision. */
#define AMGX_GET_MODE_VAL(part, mode) ((part)((int)(mode) / (int)part##Base & 15))
#define AMGX_SET_MODE_VAL(part, mode, value) \
    ((AMGX_Mode)(((int)(mode) & ~(15 * (int)part##Base)) | (int)(value) * (int)part##Base))

/* The letters: host or device; then the vectors and the matrix, in Double or Float; then Int indices. */
typedef enum {
    AMGX_mode_hDDI = 0x2000, AMGX_mode_hDFI = 0x2100, AMGX_mode_hFFI = 0x2110,
    AMGX_mode_dDDI = 0x2001, AMGX_mode_dDFI = 0x2101, AMGX_mode_dFFI = 0x2111,

    /* Complex and integer modes are refused with AMGX_RC_BAD_MODE. */
    AMGX_mode_hZZI = 0x2330, AMGX_mode_hZCI = 0x2430, AMGX_mode_hCCI = 0x2440,
    AMGX_mode_dZZI = 0x2331, AMGX_mode_dZCI = 0x2431, AMGX_mode_dCCI = 0x2441,
    AMGX_mode_hIDI = 0x2020, AMGX_mode_hIFI = 0x2120, AMGX_mode_dIDI = 0x2021, AMGX_mode_dIFI = 0x2121,

    AMGX_unset = -1, AMGX_modeNum = 10, AMGX_ModeInst = 11, AMGX_modeRange = 0x10000
} AMGX_Mode;

#endif
