/* What the C and C++ tests share. With -DON_DEVICE, the arrays that they hand over are in CUDA's memory. */
#include <amgx_c.h>
#include <math.h>
#include <mpi.h>
#include <string.h>

/* The status differs from the 1 with which the library ends a program. */
#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(7)))
#define OK(call) CHECK((call) == AMGX_RC_OK)
#define NEW(type, count) ((type *)calloc((size_t)(count) + 1, sizeof(type)))
#define TIGHT "monitor_residual=1, convergence=RELATIVE_INI, tolerance=1e-11"

#ifdef ON_DEVICE
#include <cuda_runtime.h>
/* A copy of an array, where this build keeps them. */
static inline void *lend(const void *array, size_t bytes) {
    void *copy = NULL;
    CHECK(cudaMalloc(&copy, bytes) == cudaSuccess && cudaMemcpy(copy, array, bytes, cudaMemcpyDefault) == cudaSuccess);
    return copy;
}
/* Frees it, after copying `bytes` back. */
static inline void take_back(void *copy, void *array, size_t bytes) {
    CHECK(cudaMemcpy(array, copy, bytes, cudaMemcpyDefault) == cudaSuccess && cudaFree(copy) == cudaSuccess);
}
#else
static inline void *lend(const void *array, size_t bytes) { return bytes ? memcpy(malloc(bytes), array, bytes) : NULL; }
static inline void take_back(void *copy, void *array, size_t bytes) {
    if (bytes) memcpy(array, copy, bytes);
    free(copy);
}
#endif

static inline int rank_in(MPI_Comm comm) {
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static inline int size_of(MPI_Comm comm) {
    int size;
    MPI_Comm_size(comm, &size);
    return size;
}

/* Some rows of a matrix. `ids` are their global numbers. */
typedef struct {
    int n, nnz, *ids, *offsets, *narrow;
    int64_t *columns;
    double *values;
} Rows;

static inline Rows no_rows(int most_rows, int row_length) {
    const size_t most = (size_t)most_rows * row_length;
    Rows a = {0, 0, NEW(int, most_rows), NEW(int, most_rows), NEW(int, most), NEW(int64_t, most), NEW(double, most)};
    return a;
}

static inline void add_entry(Rows *a, int column, double value) {
    a->columns[a->nnz] = a->narrow[a->nnz] = column;
    a->values[a->nnz++] = value;
}

static inline void end_row(Rows *a, int id) {
    a->ids[a->n++] = id;
    a->offsets[a->n] = a->nnz;
}

static inline void free_rows(Rows a) { free(a.ids), free(a.offsets), free(a.narrow), free(a.columns), free(a.values); }

/* The rows of the 7-point Laplacian that `owners` gives to `rank`, or all. The diagonal comes first, as hypre has it.
 */
static inline Rows laplacian(int side, const int *owners, int rank) {
    Rows a = no_rows(side * side * side, 7);
    for (int row = 0; row < side * side * side; row++) {
        if (owners && owners[row] != rank) continue;
        add_entry(&a, row, 6);
        for (int stride = 1; stride <= side * side; stride *= side) {
            if (row / stride % side > 0) add_entry(&a, row - stride, -1);
            if (row / stride % side < side - 1) add_entry(&a, row + stride, -1);
        }
        end_row(&a, row);
    }
    return a;
}

static inline int *equal_shares(int rows, int ranks) {
    int *owners = NEW(int, rows);
    for (int row = 0; row < rows; row++) owners[row] = row * ranks / rows;
    return owners;
}

/* The solution that the tests choose, and the right-hand side that goes with it. */
static inline double exact(int64_t id) { return 1 + sin(0.37 * (double)id); }

static inline double *rhs_of(Rows a) {
    double *b = NEW(double, a.n);
    for (int i = 0; i < a.n; i++)
        for (int k = a.offsets[i]; k < a.offsets[i + 1]; k++) b[i] += a.values[k] * exact(a.columns[k]);
    return b;
}

typedef struct {
    AMGX_config_handle config;
    AMGX_resources_handle resources;
    AMGX_matrix_handle A;
    AMGX_vector_handle b, x;
    AMGX_solver_handle solver;
} Session;

/* Without a `comm`, on one rank. */
static inline Session begin(const char *config, MPI_Comm *comm, AMGX_Mode mode) {
    Session s;
    const int device = 0;
    OK(AMGX_config_create(&s.config, config));
    OK(comm ? AMGX_resources_create(&s.resources, s.config, comm, 1, &device)
            : AMGX_resources_create_simple(&s.resources, s.config));
    OK(AMGX_matrix_create(&s.A, s.resources, mode));
    OK(AMGX_vector_create(&s.b, s.resources, mode));
    OK(AMGX_vector_create(&s.x, s.resources, mode));
    OK(AMGX_solver_create(&s.solver, s.resources, mode, s.config));
    return s;
}

static inline void end(Session s) {
    OK(AMGX_solver_destroy(s.solver));
    OK(AMGX_vector_destroy(s.x));
    OK(AMGX_vector_destroy(s.b));
    OK(AMGX_matrix_destroy(s.A));
    OK(AMGX_resources_destroy(s.resources));
    OK(AMGX_config_destroy(s.config));
}

static inline AMGX_RC upload_global(AMGX_matrix_handle A, int n_global, Rows a, const int *owners) {
    void *offsets = lend(a.offsets, (a.n + 1) * sizeof(int)), *columns = lend(a.columns, a.nnz * sizeof(int64_t));
    void *values = lend(a.values, a.nnz * sizeof(double));
    const AMGX_RC code = AMGX_matrix_upload_all_global(A, n_global, a.n, a.nnz, 1, 1, (int *)offsets, columns, values,
                                                       NULL, 1, 1, owners);
    take_back(offsets, NULL, 0), take_back(columns, NULL, 0), take_back(values, NULL, 0);
    return code;
}

static inline void upload_vector(AMGX_vector_handle vector, int n, const double *values) {
    void *copy = lend(values, n * sizeof(double));
    OK(AMGX_vector_upload(vector, n, 1, copy));
    take_back(copy, NULL, 0);
}

static inline void upload_rhs(Session s, Rows a) {
    double *b = rhs_of(a);
    upload_vector(s.b, a.n, b);
    free(b);
}

static inline double *download(AMGX_vector_handle vector) {
    int n, block;
    OK(AMGX_vector_get_size(vector, &n, &block));
    double *values = NEW(double, n *block);
    void *copy = lend(values, n * block * sizeof(double));
    OK(AMGX_vector_download(vector, copy));
    take_back(copy, values, n * block * sizeof(double));
    return values;
}

static inline AMGX_SOLVE_STATUS status_of(Session s) {
    AMGX_SOLVE_STATUS status;
    OK(AMGX_solver_get_status(s.solver, &status));
    return status;
}

static inline int iterations_of(Session s) {
    int iterations;
    OK(AMGX_solver_get_iterations_number(s.solver, &iterations));
    return iterations;
}

/* Sets up and solves from zero, which must succeed. Returns the iterations. */
static inline int solve(Session s) {
    OK(AMGX_solver_setup(s.solver, s.A));
    OK(AMGX_solver_solve_with_0_initial_guess(s.solver, s.b, s.x));
    CHECK(status_of(s) == AMGX_SOLVE_SUCCESS);
    return iterations_of(s);
}

/* The solution must be `factor` times the chosen one. */
static inline void check_solution(Session s, Rows a, double factor) {
    double *x = download(s.x);
    for (int i = 0; i < a.n; i++) CHECK(fabs(x[i] - factor * exact(a.ids[i])) < 1e-7);
    free(x);
}
