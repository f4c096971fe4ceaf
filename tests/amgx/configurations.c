/* Every kind of configuration solves, and what a caller can observe is as it asked. One rank, without MPI. */
#include "support.h"

enum { SIDE = 12, ROWS = SIDE * SIDE * SIDE };
#define COUNT(array) (int)(sizeof array / sizeof *array)
static Rows a;
static char printed[1 << 16];

static void remember(const char *text, int length) {
    (void)length;
    strncat(printed, text, sizeof printed - strlen(printed) - 1);
}

static Session poisson(const char *config) {
    Session s = begin(config, NULL, AMGX_mode_dDDI);
    OK(AMGX_matrix_upload_all(s.A, a.n, a.nnz, 1, 1, a.offsets, a.narrow, a.values, NULL));
    upload_rhs(s, a);
    return s;
}

static void solves(const char *config) {
    Session s = poisson(config);
    solve(s);
    check_solution(s, a, 1);
    end(s);
}

static void all_combinations(void) {
    const char *solvers[] = {"AMG", "FGMRES", "PCG", "PBICGSTAB", "GMRES", "PCGF"};
    const char *preconditioners[] = {"AMG", "NOSOLVER", "JACOBI_L1", "MULTICOLOR_DILU"};
    const char *smoothers[] = {"BLOCK_JACOBI", "JACOBI_L1", "MULTICOLOR_DILU", "CHEBYSHEV", "MULTICOLOR_GS"};
    char config[1024];
    for (int k = 0; k < COUNT(solvers) * COUNT(preconditioners) * COUNT(smoothers); k++) {
        const char *solver = solvers[k % 6], *preconditioner = preconditioners[k / 6 % 4],
                   *smoother = smoothers[k / 24];
        const char *algorithm = k % 2 ? "CLASSICAL" : "AGGREGATION", *selector = k % 2 ? "HMIS" : "SIZE_2";
        sprintf(config,
                "config_version=2, solver(main)=%s, main:preconditioner(amg)=%s, amg:smoother(s)=%s, "
                "amg:algorithm=%s, amg:selector=%s, amg:cycle=%c, amg:max_iters=1, main:max_iters=500, "
                "main:monitor_residual=1, main:convergence=RELATIVE_INI_CORE, main:tolerance=1e-10",
                solver, preconditioner, smoother, algorithm, selector, "VWF"[k % 3]);
        solves(config);
        sprintf(config,
                "{\"config_version\": 2, \"solver\": {\"solver\": \"%s\", \"smoother\": \"%s\", "
                "\"preconditioner\": {\"solver\": \"%s\", \"scope\": \"amg\", \"smoother\": {\"solver\": \"%s\"}, "
                "\"interpolator\": \"D2\", \"coarse_solver\": \"DENSE_LU_SOLVER\", \"max_iters\": 1}, "
                "\"max_iters\": 500, \"monitor_residual\": 1, \"norm\": \"L1\", \"tolerance\": 1e-8}}",
                solver, smoother, preconditioner, smoother);
        solves(config);
    }
}

/* The norm of b - Ax, computed here. */
static double residual(const double *x, const char *norm) {
    double *b = rhs_of(a), sum = 0;
    for (int i = 0; i < a.n; i++) {
        for (int k = a.offsets[i]; k < a.offsets[i + 1]; k++) b[i] -= a.values[k] * x[a.columns[k]];
        sum = norm[1] == '1' ? sum + fabs(b[i]) : norm[1] == '2' ? hypot(sum, b[i]) : fmax(sum, fabs(b[i]));
    }
    free(b);
    return sum;
}

static double stored(Session s, int iteration) {
    double norm;
    OK(AMGX_solver_get_iteration_residual(s.solver, iteration, 0, &norm));
    return norm;
}

static void stopping_rules(void) {
    const char *norms[] = {"L1", "L2", "LMAX"}, *rules[] = {"ABSOLUTE", "RELATIVE_INI", "RELATIVE_MAX"};
    char config[256];
    double guess[ROWS];
    for (int i = 0; i < ROWS; i++) guess[i] = 30 * cos(i);
    for (int k = 0; k < 9; k++) {
        sprintf(config, "solver=PCG, monitor_residual=1, store_res_history=1, tolerance=1e-5, norm=%s, convergence=%s",
                norms[k % 3], rules[k / 3]);
        Session s = poisson(config);
        upload_vector(s.x, ROWS, guess);
        OK(AMGX_solver_setup(s.solver, s.A));
        OK(AMGX_solver_solve(s.solver, s.b, s.x));
        double *x = download(s.x), first = residual(guess, norms[k % 3]), last = residual(x, norms[k % 3]);
        const double goal = 1e-5 * (k < 3 ? 1 : first);
        CHECK(status_of(s) == AMGX_SOLVE_SUCCESS && last <= goal && last > 1e-3 * goal);
        CHECK(fabs(stored(s, 0) / first - 1) < 1e-12 && fabs(stored(s, iterations_of(s)) / last - 1) < 1e-4);
        CHECK(k % 3 != 1 || stored(s, iterations_of(s) - 1) > goal);
        OK(AMGX_config_add_parameters(&s.config, "config_version=2, default:tolerance=1e-9"));
        OK(AMGX_solver_solve_with_0_initial_guess(s.solver, s.b, s.x));
        check_solution(s, a, 1);
        free(x), end(s);
    }
}

/* Relative criteria have floors, and a solve from a converged solution succeeds at little cost. */
static void floors(void) {
    const char *rules[] = {"RELATIVE_INI", "RELATIVE_MAX_CORE", "COMBINED_REL_INI_ABS"};
    const double tolerances[] = {1e-16, 1e-7}, units[] = {1, 1e-30};
    char config[256];
    for (int k = 0; k < 12; k++) {
        const double tolerance = tolerances[k / 3 % 2], unit = units[k / 6];
        sprintf(config, "solver=%s, monitor_residual=1, store_res_history=1, convergence=%s, tolerance=%g, "
                        "alt_rel_tolerance=%g",
                k % 2 ? "PCG" : "FGMRES", rules[k % 3], k % 3 == 2 ? 0 : tolerance, tolerance);
        Session s = poisson(config);
        double *b = rhs_of(a);
        for (int i = 0; i < ROWS; i++) b[i] *= unit;
        upload_vector(s.b, ROWS, b);
        const int iterations = solve(s);
        const double goal = fmax(tolerance, 1e-12) * stored(s, 0);
        CHECK(stored(s, iterations) <= goal && stored(s, iterations - 1) > goal);
        for (int again = 0; again < 3; again++) {
            OK(AMGX_solver_solve(s.solver, s.b, s.x));
            CHECK(status_of(s) == AMGX_SOLVE_SUCCESS && iterations_of(s) <= 2 * iterations);
        }
        double *x = download(s.x);
        for (int i = 0; i < ROWS; i++) CHECK(fabs(x[i] / unit - exact(i)) < 1e-12);
        free(x), free(b), end(s);
    }
}

/* A penalty's row has a residual of round-off that dwarfs all others. That does not make a guess a solution. */
static void stale_guess_beside_a_penalty(void) {
    a.values[0] = 1e30;
    Session s = poisson("solver=PCG, " TIGHT);
    double guess[ROWS] = {exact(0)};
    upload_vector(s.x, ROWS, guess);
    OK(AMGX_solver_setup(s.solver, s.A));
    OK(AMGX_solver_solve(s.solver, s.b, s.x));
    check_solution(s, a, 1);
    a.values[0] = 6, end(s);
}

/* A JSON solver without a scope has AMGX's name for it. */
static void json_scopes(void) {
    Session s = poisson("{\"config_version\": 2, \"remarks\": [], \"checked\": true, \"solver\": {\"solver\": \"PCG\", "
                        "\"monitor_residual\": 1, \"max_iters\": false, \"tolerance\": 1}}");
    CHECK(strstr(printed, "`max_iters: false` is passed over"));
    OK(AMGX_config_add_parameters(&s.config, "config_version=2, default_sub_solver:tolerance=1e-9"));
    OK(AMGX_matrix_replace_coefficients(s.A, a.n, a.nnz, NULL, NULL));
    solve(s);
    check_solution(s, a, 1);
    CHECK(AMGX_config_add_parameters(&s.config, "amg:block_format=COL_MAJOR") == AMGX_RC_BAD_CONFIGURATION);
    end(s);
    s = poisson("matrix_writer=binary");
    CHECK(AMGX_write_system(s.A, s.b, NULL, "system.bin") == AMGX_RC_NOT_IMPLEMENTED && !fopen("system.bin", "r"));
    end(s);
}

static void warnings(void) {
    /* An indefinite matrix, on which CG fails with any preconditioner. */
    for (int i = 0; i < ROWS; i++) a.values[a.offsets[i]] = 3;
    Session s = poisson("solver=PCG, " TIGHT);
    OK(AMGX_solver_setup(s.solver, s.A));
    OK(AMGX_solver_solve_with_0_initial_guess(s.solver, s.b, s.x));
    CHECK(strstr(printed, "gave up AMG"));
    for (int i = 0; i < ROWS; i++) a.values[a.offsets[i]] = 6;
    end(s);

    /* A long chain, whose solution is so much larger than b that floats cannot hold its second differences. */
    enum { LINKS = 1000 };
    Rows chain = no_rows(LINKS, 3);
    float values[3 * LINKS], b[LINKS];
    for (int i = 0; i < LINKS; i++) {
        for (int j = i - 1; j <= i + 1; j++)
            if (j >= 0 && j < LINKS) values[chain.nnz] = j == i ? 2 : -1, add_entry(&chain, j, 0);
        end_row(&chain, i), b[i] = 0.1f;
    }
    s = begin("solver=PCG, " TIGHT, NULL, AMGX_mode_dFFI);
    OK(AMGX_matrix_upload_all(s.A, LINKS, chain.nnz, 1, 1, chain.offsets, chain.narrow, values, NULL));
    OK(AMGX_vector_upload(s.b, LINKS, 1, b));
    solve(s);
    CHECK(strstr(printed, "rounded to floats"));
    end(s), free_rows(chain);
}

/* Numbers that allow no solution end in a status and not in an error, and the next solve is not affected. */
static void unusable_values(void) {
    Session s = poisson("solver=PCG, exception_handling=1, store_res_history=1, " TIGHT);
    double *values = calloc(a.nnz, sizeof *values), *b = rhs_of(a), zeros[ROWS] = {0}, faulty[ROWS] = {1, NAN};
    memcpy(values, a.values, a.offsets[ROWS - 1] * sizeof *values);
    const char *causes[] = {"right-hand side holds a value", "guess holds a value", "row 1728 of the matrix is empty"};
    for (int k = 0; k < 3; k++) {
        upload_vector(s.b, ROWS, k == 0 ? faulty : b), upload_vector(s.x, ROWS, k == 1 ? faulty : zeros);
        OK(AMGX_matrix_replace_coefficients(s.A, a.n, a.nnz, k == 2 ? values : a.values, NULL));
        AMGX_solver_resetup(s.solver, s.A), AMGX_solver_solve(s.solver, s.b, s.x);
        double *x = download(s.x);
        CHECK(status_of(s) == AMGX_SOLVE_FAILED && isnan(x[0]) && isnan(stored(s, 0)) && strstr(printed, causes[k]));
        free(x);
    }
    OK(AMGX_matrix_replace_coefficients(s.A, a.n, a.nnz, a.values, NULL));
    OK(AMGX_solver_solve_with_0_initial_guess(s.solver, s.b, s.x));
    check_solution(s, a, 1);
    free(values), free(b), end(s);
}

/* A chain whose links differ in their two directions, and whose diagonal is negative. */
static void a_matrix_that_cg_cannot_take(void) {
    enum { LINKS = 12 };
    Rows chain = no_rows(LINKS, 3);
    for (int i = 0; i < LINKS; i++) {
        if (i > 0) add_entry(&chain, i - 1, 5);
        add_entry(&chain, i, i % 3 ? -4 : 1);
        if (i < LINKS - 1) add_entry(&chain, i + 1, -2);
        end_row(&chain, i);
    }
    Session s = begin("solver=PCG, store_res_history=1, " TIGHT, NULL, AMGX_mode_dDDI);
    OK(AMGX_matrix_upload_all(s.A, LINKS, chain.nnz, 1, 1, chain.offsets, chain.narrow, chain.values, NULL));
    upload_rhs(s, chain);
    const int iterations = solve(s);
    check_solution(s, chain, 1);
    CHECK(strstr(printed, "solver=FGMRES") && stored(s, iterations) < 1e-9 * stored(s, 0));
    end(s), free_rows(chain);
}

static void limits(const char *config, int iterations, AMGX_SOLVE_STATUS status) {
    Session s = poisson(config);
    OK(AMGX_solver_setup(s.solver, s.A));
    OK(AMGX_solver_solve_with_0_initial_guess(s.solver, s.b, s.x));
    CHECK(iterations_of(s) == iterations && status_of(s) == status);
    end(s);
}

static void printing(void) {
    printed[0] = 0;
    solves("solver=PCG, " TIGHT);
    CHECK(printed[0] == 0);
    solves("solver=PCG, print_solve_stats=1, print_grid_stats=1, print_config=1, obtain_timings=1, " TIGHT);
    CHECK(strstr(printed, "Total Iterations: ") && strstr(printed, "1728 rows") && strstr(printed, "Total Time: "));
    CHECK(strstr(printed, "default:solver=PCG") && strstr(printed, "Mem Usage (GB)") && strstr(printed, "e+0"));
    printed[0] = 0;
    solves("solver=PCG, presweeps=3, " TIGHT), solves("solver=PCG, presweeps=2, " TIGHT);
    CHECK(strstr(printed, "presweeps") && strchr(printed, '\n')[1] == 0);
}

int main(void) {
    a = laplacian(SIDE, NULL, 0);
    OK(AMGX_register_print_callback(remember));
    all_combinations();
    stopping_rules();
    floors();
    stale_guess_beside_a_penalty();
    json_scopes();
    unusable_values();
    a_matrix_that_cg_cannot_take();
    limits("solver=PCG, monitor_residual=1, max_iters=3", 3, AMGX_SOLVE_NOT_CONVERGED);
    limits("solver=AMG, monitor_residual=1, max_iters=0", 0, AMGX_SOLVE_NOT_CONVERGED);
    limits("solver=FGMRES, tolerance=1, max_iters=4", 4, AMGX_SOLVE_SUCCESS);
    limits("solver=AMG, max_iters=1", 1, AMGX_SOLVE_SUCCESS);
    limits("solver=PCG", 100, AMGX_SOLVE_SUCCESS);
    solves("");
    printing();
    warnings();
    return 0;
}
