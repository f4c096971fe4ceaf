/* Halogrid behind the C interface of AMGX 2.5. The names, signatures and values are AMGX's; see docs/reference/amgx.md.
 *
 * - An array may be on the host or on a CUDA device, and is copied before the call returns. An empty one may be NULL.
 *   A copy of device memory, or of pinned host memory, first waits for the work that is queued on the GPU.
 * - Sizes and indices count blocks, from 0. `void *` arrays hold doubles or floats, as the object's mode says.
 * - A call marked "collective" is made by all ranks that share its matrix, and all get the same error.
 * - Calls may come from any thread, and run one at a time. MPI is called only from the calling thread,
 *   so the standard asks for MPI_THREAD_FUNNELED, or MPI_THREAD_SERIALIZED if that is not the thread that started it.
 *   A plain MPI_Init, as in AMGX's examples, is accepted, and is tested with Open MPI and MPICH.
 */
#ifndef __AMGX_C_H_INCLUDE__
#define __AMGX_C_H_INCLUDE__

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "amgx_config.h"

/* Tells this header from AMGX's, for a program that uses the extension at its end. */
#define AMGX_HALOGRID 1
#define AMGX_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    AMGX_RC_OK = 0,
    AMGX_RC_BAD_PARAMETERS = 1,
    AMGX_RC_UNKNOWN = 2,
    AMGX_RC_NOT_SUPPORTED_TARGET = 3,
    AMGX_RC_NOT_SUPPORTED_BLOCKSIZE = 4,
    AMGX_RC_CUDA_FAILURE = 5,
    AMGX_RC_THRUST_FAILURE = 6,
    AMGX_RC_NO_MEMORY = 7,
    AMGX_RC_IO_ERROR = 8,
    AMGX_RC_BAD_MODE = 9,
    AMGX_RC_CORE = 10,
    AMGX_RC_PLUGIN = 11,
    AMGX_RC_BAD_CONFIGURATION = 12,
    AMGX_RC_NOT_IMPLEMENTED = 13,
    AMGX_RC_LICENSE_NOT_FOUND = 14,
    AMGX_RC_INTERNAL = 15
} AMGX_RC;

typedef enum {
    AMGX_SOLVE_SUCCESS = 0,
    AMGX_SOLVE_FAILED = 1,
    AMGX_SOLVE_DIVERGED = 2,
    AMGX_SOLVE_NOT_CONVERGED = 3
} AMGX_SOLVE_STATUS;

typedef enum { AMGX_DIST_PARTITION_VECTOR = 0, AMGX_DIST_PARTITION_OFFSETS = 1 } AMGX_DIST_PARTITION_INFO;

/* No call has a use for these two. */
typedef enum {
    SOLVE_STATS = 1, GRID_STATS = 2, CONFIG = 4, PROFILE_STATS = 8, VISDATA = 16, RESIDUAL_HISTORY = 32
} AMGX_FLAGS;
typedef enum {
    AMGX_GET_PARAMS_DESC_JSON_TO_FILE = 0, AMGX_GET_PARAMS_DESC_JSON_TO_STRING = 1,
    AMGX_GET_PARAMS_DESC_TEXT_TO_FILE = 2, AMGX_GET_PARAMS_DESC_TEXT_TO_STRING = 3
} AMGX_GET_PARAMS_DESC_FLAG;

/* A handle is a number, and points to nothing. One that was destroyed gives an error. */
#define AMGX_DECLARE_HANDLE(kind)                                                     \
    typedef struct { char AMGX_##kind##_handle_dummy; } AMGX_##kind##_handle_struct; \
    typedef AMGX_##kind##_handle_struct *AMGX_##kind##_handle
AMGX_DECLARE_HANDLE(config);
AMGX_DECLARE_HANDLE(resources);
AMGX_DECLARE_HANDLE(distribution);
AMGX_DECLARE_HANDLE(matrix);
AMGX_DECLARE_HANDLE(vector);
AMGX_DECLARE_HANDLE(solver);
#undef AMGX_DECLARE_HANDLE

typedef void (*AMGX_print_callback)(const char *msg, int length);

/* Ends the program if a call fails. It is a plain block, as programs use it with and without a semicolon. */
#define AMGX_SAFE_CALL(call)                                                            \
    {                                                                                   \
        const AMGX_RC amgx_code_ = (call);                                              \
        if (amgx_code_ != AMGX_RC_OK) {                                                 \
            char amgx_text_[4096];                                                      \
            AMGX_get_error_string(amgx_code_, amgx_text_, (int)sizeof amgx_text_);      \
            fprintf(stderr, "AMGX ERROR at %s:%d: %s\n", __FILE__, __LINE__, amgx_text_); \
            AMGX_abort(NULL, 1);                                                        \
        }                                                                               \
    }

/* ---- General ---- */

AMGX_RC AMGX_get_api_version(int *major, int *minor);
/* The strings are static. */
AMGX_RC AMGX_get_build_info_strings(char **version, char **date, char **time);
/* The code's name; and after it the message of the latest call, if that failed with this code. */
AMGX_RC AMGX_get_error_string(AMGX_RC err, char *buf, int buf_len);
/* Takes all output, in place of stdout and stderr. NULL restores those. */
AMGX_RC AMGX_register_print_callback(AMGX_print_callback func);
AMGX_RC AMGX_solver_register_print_callback(AMGX_print_callback func);
/* Ends all ranks with this status. */
void AMGX_abort(AMGX_resources_handle rsc, int err);

/* These have nothing to do, and succeed. */
AMGX_RC AMGX_initialize(void);
AMGX_RC AMGX_initialize_plugins(void);
AMGX_RC AMGX_finalize(void);
AMGX_RC AMGX_finalize_plugins(void);
AMGX_RC AMGX_install_signal_handler(void);
AMGX_RC AMGX_reset_signal_handler(void);
AMGX_RC AMGX_pin_memory(void *ptr, unsigned int bytes);
AMGX_RC AMGX_unpin_memory(void *ptr);

/* ---- Configurations: JSON, or "key=value, scope:key(new_scope)=value" ---- */

AMGX_RC AMGX_config_create(AMGX_config_handle *cfg, const char *options);
AMGX_RC AMGX_config_create_from_file(AMGX_config_handle *cfg, const char *param_file);
/* The string overrides the file. */
AMGX_RC AMGX_config_create_from_file_and_string(AMGX_config_handle *cfg, const char *param_file, const char *options);
/* A solver that exists already follows only a new `tolerance`. */
AMGX_RC AMGX_config_add_parameters(AMGX_config_handle *cfg, const char *options);
/* Any number of rings and any halo depth will do, but AMGX_matrix_comm_from_maps takes only one ring. */
AMGX_RC AMGX_config_get_default_number_of_rings(AMGX_config_handle cfg, int *num_import_rings);
AMGX_RC AMGX_config_destroy(AMGX_config_handle cfg);

/* ---- Resources: the ranks and the GPU ---- */

/* `comm` is the address of an MPI_Comm, which is duplicated; devices[0] is this rank's GPU. Collective, as is
 * destroying the last of the resources and the objects made from them. */
AMGX_RC AMGX_resources_create(AMGX_resources_handle *rsc, AMGX_config_handle cfg, void *comm, int device_num,
                              const int *devices);
/* One rank, without MPI, on the current CUDA device. */
AMGX_RC AMGX_resources_create_simple(AMGX_resources_handle *rsc, AMGX_config_handle cfg);
AMGX_RC AMGX_resources_destroy(AMGX_resources_handle rsc);

/* ---- Distributions: who owns which rows ---- */

/* `cfg` may be NULL. Without partition data, rank 0 owns the first rows, rank 1 the next, and so on. */
AMGX_RC AMGX_distribution_create(AMGX_distribution_handle *dist, AMGX_config_handle cfg);
/* An int for each global row, which names its rank; or ranks + 1 offsets, of the columns' type. The array must
 * last until the upload. */
AMGX_RC AMGX_distribution_set_partition_data(AMGX_distribution_handle dist, AMGX_DIST_PARTITION_INFO info,
                                             const void *partition_data);
/* Columns and offsets are int64_t unless this says int. */
AMGX_RC AMGX_distribution_set_32bit_colindices(AMGX_distribution_handle dist, int use32bit);
AMGX_RC AMGX_distribution_destroy(AMGX_distribution_handle dist);

/* ---- Matrices ----
 *
 * A rank gives its `n` rows in compressed form: n + 1 `row_ptrs` from 0 to `nnz`, and for each entry a column and a
 * square block of values, row by row unless the solver's configuration says block_format=COL_MAJOR. Columns may be
 * unsorted and may repeat. `diag_data` is NULL, or holds a block for each row, which is added to the diagonal.
 */

AMGX_RC AMGX_matrix_create(AMGX_matrix_handle *mtx, AMGX_resources_handle rsc, AMGX_Mode mode);
AMGX_RC AMGX_matrix_destroy(AMGX_matrix_handle mtx);

/* A matrix of this rank alone. After AMGX_matrix_comm_from_maps_one_ring, this rank's part of one, and collective. */
AMGX_RC AMGX_matrix_upload_all(AMGX_matrix_handle mtx, int n, int nnz, int block_dimx, int block_dimy,
                               const int *row_ptrs, const int *col_indices, const void *data, const void *diag_data);
/* This rank's rows, with global int64_t columns. `partition_vector` is NULL, or names the rank of each global row; a
 * rank then gives its rows in ascending order. Collective. */
AMGX_RC AMGX_matrix_upload_all_global(AMGX_matrix_handle mtx, int n_global, int n, int nnz, int block_dimx,
                                      int block_dimy, const int *row_ptrs, const void *col_indices_global,
                                      const void *data, const void *diag_data, int allocated_halo_depth,
                                      int num_import_rings, const int *partition_vector);
/* The same with int columns. */
AMGX_RC AMGX_matrix_upload_all_global_32(AMGX_matrix_handle mtx, int n_global, int n, int nnz, int block_dimx,
                                         int block_dimy, const int *row_ptrs, const void *col_indices_global,
                                         const void *data, const void *diag_data, int allocated_halo_depth,
                                         int num_import_rings, const int *partition_vector);
/* The same with a distribution. */
AMGX_RC AMGX_matrix_upload_distributed(AMGX_matrix_handle mtx, int n_global, int n, int nnz, int block_dimx,
                                       int block_dimy, const int *row_ptrs, const void *col_indices_global,
                                       const void *data, const void *diag_data, AMGX_distribution_handle distribution);
/* Says what the columns from n on mean in the next upload. The rows in send_maps[k] go to rank neighbors[k], whose
 * recv_maps for this rank list their columns there, in the same order. Collective. */
AMGX_RC AMGX_matrix_comm_from_maps_one_ring(AMGX_matrix_handle mtx, int allocated_halo_depth, int num_neighbors,
                                            const int *neighbors, const int *send_sizes, const int **send_maps,
                                            const int *recv_sizes, const int **recv_maps);
/* The same for one ring, with the maps joined. */
AMGX_RC AMGX_matrix_comm_from_maps(AMGX_matrix_handle mtx, int allocated_halo_depth, int num_import_rings,
                                   int max_num_neighbors, const int *neighbors, const int *send_ptrs,
                                   const int *send_maps, const int *recv_ptrs, const int *recv_maps);
/* New values in the order of the upload. An array that is NULL on all ranks is kept. Collective. */
AMGX_RC AMGX_matrix_replace_coefficients(AMGX_matrix_handle mtx, int n, int nnz, const void *data,
                                         const void *diag_data);

/* This rank's sizes, as they were uploaded. */
AMGX_RC AMGX_matrix_get_size(const AMGX_matrix_handle mtx, int *n, int *block_dimx, int *block_dimy);
AMGX_RC AMGX_matrix_get_nnz(const AMGX_matrix_handle mtx, int *nnz);
/* These three are collective. The last sets y = A x. */
AMGX_RC AMGX_matrix_check_symmetry(AMGX_matrix_handle mtx, int *structurally_symmetric, int *symmetric);
AMGX_RC AMGX_matrix_check_diag_dominant(const AMGX_matrix_handle mtx, int *diag_dominant);
AMGX_RC AMGX_matrix_vector_multiply(AMGX_matrix_handle mtx, AMGX_vector_handle x, AMGX_vector_handle y);

/* Hints that are accepted, and not needed. */
AMGX_RC AMGX_matrix_attach_coloring(AMGX_matrix_handle mtx, int *row_coloring, int num_rows, int num_colors);
AMGX_RC AMGX_matrix_attach_geometry(AMGX_matrix_handle mtx, double *geox, double *geoy, double *geoz, int n);
AMGX_RC AMGX_matrix_set_boundary_separation(AMGX_matrix_handle mtx, int boundary_separation);

/* ---- Vectors: `n` blocks for this rank's own rows, and never a halo ---- */

AMGX_RC AMGX_vector_create(AMGX_vector_handle *vec, AMGX_resources_handle rsc, AMGX_Mode mode);
AMGX_RC AMGX_vector_destroy(AMGX_vector_handle vec);
/* May come at any time, or not at all. */
AMGX_RC AMGX_vector_bind(AMGX_vector_handle vec, const AMGX_matrix_handle mtx);
AMGX_RC AMGX_vector_upload(AMGX_vector_handle vec, int n, int block_dim, const void *data);
AMGX_RC AMGX_vector_set_zero(AMGX_vector_handle vec, int n, int block_dim);
/* Between -1 and 1, and the same on every run. */
AMGX_RC AMGX_vector_set_random(AMGX_vector_handle vec, int n);
/* `data` has room for the vector's n * block_dim values. */
AMGX_RC AMGX_vector_download(const AMGX_vector_handle vec, void *data);
AMGX_RC AMGX_vector_get_size(const AMGX_vector_handle vec, int *n, int *block_dim);

/* ---- Solvers ---- */

AMGX_RC AMGX_solver_create(AMGX_solver_handle *slv, AMGX_resources_handle rsc, AMGX_Mode mode,
                           const AMGX_config_handle cfg_solver);
AMGX_RC AMGX_solver_destroy(AMGX_solver_handle slv);
/* From nothing; or, after new coefficients, with what depends on the pattern alone. Collective. */
AMGX_RC AMGX_solver_setup(AMGX_solver_handle slv, AMGX_matrix_handle mtx);
AMGX_RC AMGX_solver_resetup(AMGX_solver_handle slv, AMGX_matrix_handle mtx);
/* From the guess in `sol`, or from zero. To miss the tolerance is no error: ask for the status. Collective. */
AMGX_RC AMGX_solver_solve(AMGX_solver_handle slv, AMGX_vector_handle rhs, AMGX_vector_handle sol);
AMGX_RC AMGX_solver_solve_with_0_initial_guess(AMGX_solver_handle slv, AMGX_vector_handle rhs, AMGX_vector_handle sol);

AMGX_RC AMGX_solver_get_status(AMGX_solver_handle slv, AMGX_SOLVE_STATUS *st);
AMGX_RC AMGX_solver_get_iterations_number(AMGX_solver_handle slv, int *n);
/* The norm after `it` iterations, of component `idx` of the blocks. It needs store_res_history=1. */
AMGX_RC AMGX_solver_get_iteration_residual(AMGX_solver_handle slv, int it, int idx, double *res);
/* The solver's norms of rhs - A x: one for each component of the blocks, unless use_scalar_norm=1. Collective. */
AMGX_RC AMGX_solver_calculate_residual_norm(AMGX_solver_handle solver, AMGX_matrix_handle mtx, AMGX_vector_handle rhs,
                                            AMGX_vector_handle x, void *norm_vector);

/* ---- Whole systems ----
 *
 * Files are Matrix Market, with AMGX's extensions. Without vectors in the file, `rhs` is ones and `sol` zeros.
 * A partition is `partition_vector`, else consecutive rows by `partition_sizes`, else equal shares. A handle that
 * is NULL is left out. All but AMGX_read_system and the call that frees are collective.
 */

AMGX_RC AMGX_read_system(AMGX_matrix_handle mtx, AMGX_vector_handle rhs, AMGX_vector_handle sol, const char *filename);
AMGX_RC AMGX_read_system_distributed(AMGX_matrix_handle mtx, AMGX_vector_handle rhs, AMGX_vector_handle sol,
                                     const char *filename, int allocated_halo_depth, int num_partitions,
                                     const int *partition_sizes, int partition_vector_size,
                                     const int *partition_vector);
/* Arrays for AMGX_matrix_upload_all_global, from malloc. `*diag_data` is NULL. */
AMGX_RC AMGX_read_system_global(int *n, int *nnz, int *block_dimx, int *block_dimy, int **row_ptrs,
                                void **col_indices_global, void **data, void **diag_data, void **rhs, void **sol,
                                AMGX_resources_handle rsc, AMGX_Mode mode, const char *filename,
                                int allocated_halo_depth, int num_partitions, const int *partition_sizes,
                                int partition_vector_size, const int *partition_vector);
/* Likewise for AMGX_matrix_comm_from_maps_one_ring and AMGX_matrix_upload_all. */
AMGX_RC AMGX_read_system_maps_one_ring(int *n, int *nnz, int *block_dimx, int *block_dimy, int **row_ptrs,
                                       int **col_indices, void **data, void **diag_data, void **rhs, void **sol,
                                       int *num_neighbors, int **neighbors, int **send_sizes, int ***send_maps,
                                       int **recv_sizes, int ***recv_maps, AMGX_resources_handle rsc, AMGX_Mode mode,
                                       const char *filename, int allocated_halo_depth, int num_partitions,
                                       const int *partition_sizes, int partition_vector_size,
                                       const int *partition_vector);
/* Frees what either of the two gave. Any array may be NULL. */
AMGX_RC AMGX_free_system_maps_one_ring(int *row_ptrs, int *col_indices, void *data, void *diag_data, void *rhs,
                                       void *sol, int num_neighbors, int *neighbors, int *send_sizes, int **send_maps,
                                       int *recv_sizes, int **recv_maps);
/* Both write one file for all ranks, in the order of the global rows. They need the matrix. */
AMGX_RC AMGX_write_system(const AMGX_matrix_handle mtx, const AMGX_vector_handle rhs, const AMGX_vector_handle sol,
                          const char *filename);
AMGX_RC AMGX_write_system_distributed(const AMGX_matrix_handle mtx, const AMGX_vector_handle rhs,
                                      const AMGX_vector_handle sol, const char *filename, int allocated_halo_depth,
                                      int num_partitions, const int *partition_sizes, int partition_vector_size,
                                      const int *partition_vector);
/* The 7-point Laplacian on px * py * pz ranks of nx * ny * nz points each; both count with x fastest. */
AMGX_RC AMGX_generate_distributed_poisson_7pt(AMGX_matrix_handle mtx, AMGX_vector_handle rhs, AMGX_vector_handle sol,
                                              int allocated_halo_depth, int num_import_rings, int nx, int ny, int nz,
                                              int px, int py, int pz);

/* These two return AMGX_RC_NOT_IMPLEMENTED. */
AMGX_RC AMGX_matrix_download_all(const AMGX_matrix_handle mtx, int *row_ptrs, int *col_indices, void *data,
                                 void **diag_data);
AMGX_RC AMGX_write_parameters_description(char *filename, AMGX_GET_PARAMS_DESC_FLAG mode);

/* ---- Halogrid's extension: AMS and ADS for lowest-order edge and face elements ----
 *
 * With vertices and a gradient attached, AMG becomes AMS; with a curl too, ADS. Each rank gives its own vertices,
 * edges and faces, which are numbered rank after rank. The rows of the gradient (AMS) or of the curl (ADS) are those
 * of the matrix. Neither has boundary conditions: those are read from the matrix. The set-up checks all three.
 */

/* `dimension` (2 or 3) consecutive coordinates for each of `n` vertices. */
AMGX_RC AMGX_matrix_attach_vertices(AMGX_matrix_handle mtx, int n, int dimension, const double *coordinates);
/* A row for each of `n` edges: -1 at the vertex where it starts, and 1 where it ends. */
AMGX_RC AMGX_matrix_attach_gradient(AMGX_matrix_handle mtx, int n, int nnz, const int *row_ptrs,
                                    const int64_t *col_indices, const double *data);
/* A row for each of `n` faces: 1 or -1 at each of its edges, as that runs with or against it. */
AMGX_RC AMGX_matrix_attach_curl(AMGX_matrix_handle mtx, int n, int nnz, const int *row_ptrs,
                                const int64_t *col_indices, const double *data);

#ifdef __cplusplus
}
#endif

#endif
