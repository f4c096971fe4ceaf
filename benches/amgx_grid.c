/* The case grid-256 through the C library, with the arrays on the GPU: the best of five runs, in milliseconds.
 *
 *     mpicc -O2 -DON_DEVICE benches/amgx_grid.c $(pkg-config --cflags --libs amgx) -lm \
 *         -I/usr/local/cuda/include -L/usr/local/cuda/lib64 -lcudart -o amgx_grid && ./amgx_grid 256
 */
#include <time.h>

#include "../tests/amgx/support.h"

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * now.tv_sec + 1e-6 * now.tv_nsec;
}

int main(int argc, char **argv) {
    const int side = argc > 1 ? atoi(argv[1]) : 256;
    Rows a = laplacian(side, NULL, 0);
    double *f = NEW(double, a.n), best[4] = {1e9, 1e9, 1e9, 1e9}, norm = 0;
    for (int i = 0; i < a.n; i++) f[i] = 1.0 / (side + 1) / (side + 1);
    void *offsets = lend(a.offsets, (a.n + 1) * sizeof(int)), *columns = lend(a.columns, a.nnz * sizeof(int64_t));
    void *values = lend(a.values, a.nnz * sizeof(double));

    Session s = begin("solver=PCG, monitor_residual=1, convergence=RELATIVE_INI, tolerance=1e-8", NULL, AMGX_mode_dDDI);
    upload_vector(s.b, a.n, f);
    for (int run = 0; run < 5; run++) {
        const double start = milliseconds();
        OK(AMGX_matrix_upload_all_global(s.A, a.n, a.n, a.nnz, 1, 1, offsets, columns, values, NULL, 1, 1, NULL));
        const double uploaded = milliseconds();
        OK(AMGX_solver_setup(s.solver, s.A));
        const double set_up = milliseconds();
        OK(AMGX_solver_solve_with_0_initial_guess(s.solver, s.b, s.x));
        const double solved = milliseconds(), times[] = {uploaded - start, set_up - uploaded, solved - set_up, solved - uploaded};
        for (int k = 0; k < 4; k++) best[k] = fmin(best[k], times[k]);
    }
    double *x = download(s.x);
    for (int i = 0; i < a.n; i++) norm += x[i] * x[i];
    printf("upload %.2f, set-up %.2f, solve %.2f, set-up and solve %.2f; status %d after %d iterations, 2-norm %.4f\n",
           best[0], best[1], best[2], best[3], status_of(s), iterations_of(s), sqrt(norm));
    end(s);
    return 0;
}
