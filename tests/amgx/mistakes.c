/* A mistake on one rank gives every rank the same code and message, and the handles stay fit for use. */
#include "support.h"

enum { SIDE = 6, ROWS = SIDE * SIDE * SIDE };
static MPI_Comm comm;
static char printed[4096];

static void remember(const char *text, int length) {
    CHECK(length == (int)strlen(text));
    snprintf(printed, sizeof printed, "%s", text);
}

static void check_refusal(int line, AMGX_RC code, AMGX_RC expected, const char *cause) {
    char own[1024] = "", first[1024];
    OK(AMGX_get_error_string(code, own, sizeof own));
    memcpy(first, own, sizeof own);
    MPI_Bcast(first, sizeof first, MPI_CHAR, 0, comm);
    if (code == expected && strstr(own, cause) && strstr(printed, cause) && !strcmp(own, first)) return;
    fprintf(stderr, "line %d: code %d, %s\n", line, code, own);
    exit(1);
}
#define FAILS(call, code, cause) check_refusal(__LINE__, call, code, cause)
#define REFUSED(call, cause) FAILS(call, AMGX_RC_BAD_PARAMETERS, cause)

/* Makes `place` hold `value` on the last rank, for one call. */
#define WITH(place, value, call, cause)        \
    do {                                       \
        const double before = (double)(place); \
        if (is_last) place = value;            \
        REFUSED(call, cause);                  \
        place = before;                        \
    } while (0)

static void bad_matrices(Session s, Rows a, int *owners, int is_last) {
    WITH(a.columns[3], ROWS, upload_global(s.A, ROWS, a, NULL),
         "on rank 2, entry 3, in local row 0, has the column 216");
    WITH(a.columns[3], -1, upload_global(s.A, ROWS, a, owners), "has the column -1");
    WITH(a.values[5], NAN, upload_global(s.A, ROWS, a, NULL), "value 5 (from 0) is NaN");
    WITH(a.offsets[0], 1, upload_global(s.A, ROWS, a, NULL), "offsets begin with 1");
    WITH(a.offsets[2], -4, upload_global(s.A, ROWS, a, NULL), "offsets fall");
    WITH(a.nnz, a.nnz - 1, upload_global(s.A, ROWS, a, NULL), "offsets end with");
    WITH(owners[0], 1, upload_global(s.A, ROWS, a, owners), "gives rank 0 71 rows, but its n is 72");
    WITH(owners[7], 3, upload_global(s.A, ROWS, a, owners), "gives row 7 to rank 3");
    REFUSED(upload_global(s.A, ROWS + is_last, a, NULL), "n_global is 217");
    if (is_last) owners[0] = 1, owners[ROWS / 2] = 0;
    REFUSED(upload_global(s.A, ROWS, a, owners), "different partition vectors");
    REFUSED(AMGX_matrix_upload_all_global(s.A, ROWS, a.n, a.nnz, 1, 1, a.offsets, is_last ? NULL : a.columns, a.values,
                                          NULL, 1, 1, NULL),
            "col_indices is NULL");
    REFUSED(AMGX_matrix_upload_all_global(s.A, ROWS, 1, 1, 2, 3, a.offsets, a.columns, a.values, NULL, 1, 1, NULL),
            "2 x 3");

    const int offsets[] = {0, 72, 144, 216, 0, 0, 0, 0};
    AMGX_distribution_handle distribution;
    OK(AMGX_distribution_create(&distribution, NULL));
    OK(AMGX_distribution_set_partition_data(distribution, AMGX_DIST_PARTITION_OFFSETS, offsets));
    REFUSED(
        AMGX_matrix_upload_distributed(s.A, ROWS, a.n, a.nnz, 1, 1, a.offsets, a.columns, a.values, NULL, distribution),
        "offsets have 64 bits");
    OK(AMGX_distribution_destroy(distribution));
}

static void wrong_order(Session s, Rows a, int is_last) {
    REFUSED(AMGX_solver_setup(s.solver, s.A), "call AMGX_matrix_upload_all");
    REFUSED(AMGX_solver_solve(s.solver, s.b, s.x), "call AMGX_solver_setup");
    OK(upload_global(s.A, ROWS, a, NULL));
    OK(AMGX_solver_setup(s.solver, s.A));
    if (!is_last) upload_rhs(s, a);
    REFUSED(AMGX_solver_solve(s.solver, s.b, s.x), "no values on rank 2; call AMGX_vector_upload");
    if (is_last) OK(AMGX_vector_set_zero(s.b, a.n + 36, 1));
    REFUSED(AMGX_solver_solve(s.solver, s.b, s.x), "no room for a halo");
    CHECK(status_of(s) == AMGX_SOLVE_FAILED);
    REFUSED(AMGX_matrix_replace_coefficients(s.A, a.n, a.nnz - is_last, a.values, NULL), "were uploaded");

    /* Bound late, never uploaded, and not set up again: all of that works. */
    upload_rhs(s, a);
    OK(AMGX_vector_bind(s.b, s.A));
    for (int k = 0; k < a.nnz; k++) a.values[k] *= 4;
    OK(AMGX_matrix_replace_coefficients(s.A, a.n, a.nnz, a.values, NULL));
    OK(AMGX_solver_solve(s.solver, s.b, s.x));
    check_solution(s, a, 0.25);

    /* A NaN on one rank is no mistake of the caller's, and gives all ranks a status. */
    double *b = rhs_of(a);
    if (is_last) b[0] = NAN;
    upload_vector(s.b, a.n, b), free(b);
    OK(AMGX_solver_solve(s.solver, s.b, s.x));
    CHECK(status_of(s) == AMGX_SOLVE_FAILED);
}

static void stale_handles(Session s, Rows a, int is_last) {
    Session stale = s;
    OK(AMGX_matrix_create(&stale.A, s.resources, AMGX_mode_dDDI));
    OK(AMGX_solver_create(&stale.solver, s.resources, AMGX_mode_dDDI, s.config));
    OK(AMGX_matrix_destroy(stale.A));
    OK(AMGX_solver_destroy(stale.solver));
    REFUSED(AMGX_matrix_destroy(stale.A), "matrix handle is stale");
    REFUSED(AMGX_solver_solve(is_last ? stale.solver : s.solver, s.b, s.x), "solver handle is stale");
    REFUSED(AMGX_solver_solve(s.solver, s.b, is_last ? NULL : s.x), "vector handle is NULL");
    REFUSED(AMGX_solver_solve(s.solver, s.b, (AMGX_vector_handle)s.A), "no vector");
    REFUSED(AMGX_solver_setup(s.solver, is_last ? stale.A : s.A), "matrix handle is stale");
    REFUSED(upload_global(is_last ? stale.A : s.A, ROWS, a, NULL), "matrix handle is stale");
}

static void not_offered(Session s) {
    AMGX_config_handle config;
    AMGX_matrix_handle matrix;
    FAILS(AMGX_matrix_create(&matrix, s.resources, AMGX_mode_dZZI), AMGX_RC_BAD_MODE, "complex modes are not offered");
    FAILS(AMGX_config_create(&config, "eig_solver=LANCZOS"), AMGX_RC_BAD_CONFIGURATION, "eigensolvers");
    FAILS(AMGX_config_create(&config, "max_iter=3"), AMGX_RC_BAD_CONFIGURATION, "did you mean `max_iters`");
    FAILS(AMGX_config_create(&config, "tolerance=small"), AMGX_RC_BAD_CONFIGURATION, "give a number");
    FAILS(AMGX_config_create(&config, "{\"solver\": {\"solver\": \"PCG\",}}"), AMGX_RC_BAD_CONFIGURATION, "line 1");
    FAILS(AMGX_config_create_from_file(&config, "missing.json"), AMGX_RC_IO_ERROR, "missing.json");
    FAILS(AMGX_read_system_distributed(s.A, s.b, s.x, "missing.mtx", 1, 3, NULL, 0, NULL), AMGX_RC_IO_ERROR,
          "missing.mtx");

    /* AMGX takes a local matrix with columns beyond its rows, so that fails only when it is used. */
    const int offsets[] = {0, 1}, columns[] = {1};
    const double values[] = {1};
    OK(AMGX_matrix_upload_all(s.A, 1, 1, 1, 1, offsets, columns, values, NULL));
    REFUSED(AMGX_solver_setup(s.solver, s.A), "call AMGX_matrix_upload_all_global");
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    comm = MPI_COMM_WORLD;
    CHECK(size_of(comm) == 3);
    OK(AMGX_register_print_callback(remember));
    const int is_last = rank_in(comm) == 2;
    int *owners = equal_shares(ROWS, 3);
    Rows a = laplacian(SIDE, owners, rank_in(comm));
    Session s = begin(argc > 1 ? argv[1] : "solver=FGMRES, " TIGHT, &comm, AMGX_mode_dDDI);
    bad_matrices(s, a, owners, is_last);
    wrong_order(s, a, is_last);
    stale_handles(s, a, is_last);
    not_offered(s);
    end(s);
    MPI_Finalize();
    return 0;
}
