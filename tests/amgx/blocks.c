/* Blocks, a separate diagonal, repeated columns and floats, on several ranks. */
#include "support.h"

enum { SIDE = 8, NODES = SIDE * SIDE * SIDE };
/* The matrix is the Laplacian times this, which is not symmetric. */
static const double COUPLING[4] = {2, 0.5, -0.25, 1};

/* A copy in the precision of a mode. */
static void *lend_reals(const double *values, int count, int is_single) {
    float *singles = NEW(float, count);
    for (int k = 0; k < count; k++) singles[k] = (float)values[k];
    void *copy = is_single ? lend(singles, count * sizeof(float)) : lend(values, count * sizeof(double));
    free(singles);
    return copy;
}

/* The resources' configuration may name the other format. */
static void check(AMGX_Mode mode, int is_transposed, int resources_differ) {
    MPI_Comm comm = MPI_COMM_WORLD;
    const int single_matrix = AMGX_GET_MODE_VAL(AMGX_MatPrecision, mode) == AMGX_matFloat;
    const int single_vectors = AMGX_GET_MODE_VAL(AMGX_VecPrecision, mode) == AMGX_vecFloat;
    int owners[NODES];
    for (int node = 0; node < NODES; node++) owners[node] = node / 24 % size_of(comm);
    Rows a = laplacian(SIDE, owners, rank_in(comm));

    /* Of the diagonal's 6, the entries hold 1 and diag_data the rest. The solution is (u, 1000 u). */
    double *values = NEW(double, 4 * a.nnz), *diagonal = NEW(double, 4 * a.n), *b = NEW(double, 2 * a.n),
           *lu = rhs_of(a);
    for (int k = 0; k < 4; k++) {
        const double factor = COUPLING[is_transposed ? k % 2 * 2 + k / 2 : k];
        for (int e = 0; e < a.nnz; e++) values[4 * e + k] = factor * fmin(a.values[e], 1);
        for (int i = 0; i < a.n; i++) diagonal[4 * i + k] = factor * 5;
    }
    for (int i = 0; i < 2 * a.n; i++) b[i] = (COUPLING[i % 2 * 2] + 1000 * COUPLING[i % 2 * 2 + 1]) * lu[i / 2];

    char config[256];
    Session s = begin(is_transposed != resources_differ ? "block_format=COL_MAJOR" : "", &comm, mode);
    sprintf(config, "solver=FGMRES, store_res_history=1, block_format=%s, " TIGHT,
            is_transposed ? "COL_MAJOR" : "ROW_MAJOR");
    OK(AMGX_solver_destroy(s.solver));
    OK(AMGX_config_destroy(s.config));
    OK(AMGX_config_create(&s.config, config));
    OK(AMGX_solver_create(&s.solver, s.resources, mode, s.config));
    void *given[] = {lend_reals(values, 4 * a.nnz, single_matrix), lend_reals(diagonal, 4 * a.n, single_matrix),
                     lend_reals(b, 2 * a.n, single_vectors)};
    OK(AMGX_matrix_upload_all_global_32(s.A, NODES, a.n, a.nnz, 2, 2, a.offsets, a.narrow, given[0], given[0], 1, 1,
                                        owners));
    OK(AMGX_matrix_replace_coefficients(s.A, a.n, a.nnz, NULL, given[1]));
    OK(AMGX_vector_upload(s.b, a.n, 2, given[2]));
    solve(s);
    /* New values are read in the solver's format too. */
    if (is_transposed) OK(AMGX_matrix_replace_coefficients(s.A, a.n, a.nnz, given[0], NULL)), solve(s);
    OK(AMGX_vector_download(s.x, given[2]));
    take_back(given[0], NULL, 0), take_back(given[1], NULL, 0), take_back(given[2], b, a.n * (single_vectors ? 8 : 16));
    for (int i = 0; i < 2 * a.n; i++) {
        float single;
        memcpy(&single, (char *)b + i * sizeof single, sizeof single);
        CHECK(fabs((single_vectors ? single : b[i]) - (i % 2 ? 1000 : 1) * exact(a.ids[i / 2])) <
              (single_vectors ? 1e-1 : 1e-5));
    }

    /* Each component has its own norm, and meets the tolerance. */
    double first[2], last;
    for (int k = 0; k < 2; k++) {
        OK(AMGX_solver_get_iteration_residual(s.solver, 0, k, first + k));
        OK(AMGX_solver_get_iteration_residual(s.solver, iterations_of(s), k, &last));
        CHECK(last <= (single_vectors ? 1e-6 : 1e-11) * first[k]);
    }
    CHECK(fabs(first[0] / first[1] - 502 / 999.75) < 1e-6);
    int n, width, height, nnz, has_symmetric_pattern, is_symmetric, is_dominant;
    OK(AMGX_matrix_get_size(s.A, &n, &width, &height));
    OK(AMGX_matrix_get_nnz(s.A, &nnz));
    OK(AMGX_matrix_check_symmetry(s.A, &has_symmetric_pattern, &is_symmetric));
    OK(AMGX_matrix_check_diag_dominant(s.A, &is_dominant));
    CHECK(n == a.n && width == 2 && height == 2 && nnz == a.nnz && has_symmetric_pattern && !is_symmetric &&
          !is_dominant);
    end(s), free_rows(a), free(values), free(diagonal), free(b), free(lu);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    const AMGX_Mode modes[] = {AMGX_mode_dDDI, AMGX_mode_hDDI, AMGX_mode_dFFI, AMGX_mode_dDFI};
    for (int k = 0; k < 4; k++) check(modes[k], k % 2, k < 3);
    CHECK(AMGX_mode_dDDI == 8193 && AMGX_mode_hDDI == 8192 && AMGX_mode_dFFI == 8465 && AMGX_mode_dDFI == 8449);
    CHECK(AMGX_SET_MODE_VAL(AMGX_MemorySpace, AMGX_mode_dFFI, AMGX_host) == AMGX_mode_hFFI);
    MPI_Finalize();
    return 0;
}
