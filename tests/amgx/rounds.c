/* Rounds of new coefficients, a new set-up and a solve leave memory flat. The arguments are their number and the side.
 */
#include <malloc.h>

#include "support.h"

static double host_bytes(void) {
    const struct mallinfo2 heap = mallinfo2();
    return (double)(heap.uordblks + heap.hblkhd);
}

/* What is in use of the whole device, so nothing else may run on it. */
static double device_bytes(void) {
    size_t unused = 0, all = 0;
#ifdef ON_DEVICE
    CHECK(cudaDeviceSynchronize() == cudaSuccess && cudaMemGetInfo(&unused, &all) == cudaSuccess);
#endif
    return (double)(all - unused);
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    const int rounds = atoi(argv[1]);
    Rows a = laplacian(atoi(argv[2]), NULL, 0);
    /* A link across the cube leaves it no stencil, so that the general AMG is set up. */
    a.columns[1] = a.n - 1, a.columns[a.offsets[1] + 1] = a.n - 2;
    a.columns[a.offsets[a.n - 1] + 1] = 0, a.columns[a.offsets[a.n - 2] + 2] = 1;
    Session s = begin("solver=PCG, store_res_history=1, " TIGHT, NULL, AMGX_mode_dDDI);
    OK(upload_global(s.A, a.n, a, NULL));
    OK(AMGX_solver_setup(s.solver, s.A));
    double host = 0, device = 0;
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < a.n; i++) a.values[a.offsets[i]] = 6 + 0.01 * ((i + round) % 7);
        void *values = lend(a.values, a.nnz * sizeof(double));
        OK(AMGX_matrix_replace_coefficients(s.A, a.n, a.nnz, values, NULL));
        take_back(values, NULL, 0);
        OK(AMGX_solver_resetup(s.solver, s.A));
        upload_rhs(s, a);
        OK(AMGX_solver_solve_with_0_initial_guess(s.solver, s.b, s.x));
        check_solution(s, a, 1);
        if (round == rounds / 10) host = host_bytes(), device = device_bytes();
    }
    printf("host %.0f to %.0f bytes, device %.0f to %.0f\n", host, host_bytes(), device, device_bytes());
    CHECK(host_bytes() < host + 2e4 && device_bytes() <= device);
    end(s), free_rows(a);
    return 0;
}
