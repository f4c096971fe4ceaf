/* The case grid-256 through the C library, with the arrays on the GPU: the best of five set-ups and solves.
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
    double *f = NEW(double, a.n), best = INFINITY, norm = 0;
    for (int i = 0; i < a.n; i++) f[i] = 1.0 / (side + 1) / (side + 1);
    void *offsets = lend(a.offsets, (a.n + 1) * sizeof(int)), *columns = lend(a.columns, a.nnz * sizeof(int64_t));
    void *values = lend(a.values, a.nnz * sizeof(double));

    Session s = begin("solver=PCG, monitor_residual=1, convergence=RELATIVE_INI, tolerance=1e-8", NULL, AMGX_mode_dDDI);
    upload_vector(s.b, a.n, f);
    OK(AMGX_matrix_upload_all_global(s.A, a.n, a.n, a.nnz, 1, 1, offsets, columns, values, NULL, 1, 1, NULL));
    for (int run = 0; run < 5; run++) {
        const double start = milliseconds();
        solve(s);
        best = fmin(best, milliseconds() - start);
    }
    double *x = download(s.x);
    for (int i = 0; i < a.n; i++) norm += x[i] * x[i];
    printf("set-up and solve %.2f ms, %d iterations, 2-norm %.4f\n", best, iterations_of(s), sqrt(norm));
    end(s);
    return 0;
}
