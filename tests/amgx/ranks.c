/* Any ownership gives the solution of one rank, with vectors that are never bound and have no halo. */
#include "support.h"

enum { SIDE = 14, ROWS = SIDE * SIDE * SIDE };
typedef enum { SLABS, SCATTERED, LIKE_CARDS, ONE_EMPTY } Ownership;

static double *solution(MPI_Comm *comm, Rows a, const int *owners) {
    Session s = begin("solver=PCG, " TIGHT, comm, AMGX_mode_dDDI);
    upload_rhs(s, a);
    OK(upload_global(s.A, ROWS, a, owners));
    CHECK(solve(s) < 18);
    double *x = download(s.x);

    for (int k = 0; k < a.nnz; k++) a.values[k] *= 2;
    void *values = lend(a.values, a.nnz * sizeof(double));
    OK(AMGX_matrix_replace_coefficients(s.A, a.n, a.nnz, values, NULL));
    take_back(values, NULL, 0);
    OK(AMGX_solver_resetup(s.solver, s.A));
    OK(AMGX_solver_solve(s.solver, s.b, s.x));
    check_solution(s, a, 0.5);
    end(s);
    return x;
}

static void compare(MPI_Comm comm, Ownership ownership, const double *expected) {
    const int ranks = size_of(comm);
    int owners[ROWS];
    for (int row = 0; row < ROWS; row++) {
        const int plane = row / (SIDE * SIDE), among_fewer = plane * (ranks - 1) / SIDE;
        owners[row] = ownership == SLABS        ? plane * ranks / SIDE
                      : ownership == SCATTERED  ? (plane / 2 + row % SIDE / 5) % ranks
                      : ownership == LIKE_CARDS ? (plane + row / SIDE % SIDE + row % SIDE) % ranks
                                                : among_fewer + (among_fewer >= ranks / 3);
    }
    Rows a = laplacian(SIDE, owners, rank_in(comm));
    double *x = solution(&comm, a, ownership == ONE_EMPTY ? NULL : owners);
    for (int i = 0; i < a.n; i++) CHECK(fabs(x[i] - expected[a.ids[i]]) < 1e-8);
    free(x), free_rows(a);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    Rows whole = laplacian(SIDE, NULL, 0);
    double *expected = solution(NULL, whole, NULL);
    for (Ownership ownership = SLABS; ownership <= ONE_EMPTY; ownership++) compare(MPI_COMM_WORLD, ownership, expected);

    /* All ranks but the first, in reverse. */
    MPI_Comm others;
    MPI_Comm_split(MPI_COMM_WORLD, rank_in(MPI_COMM_WORLD) ? 0 : MPI_UNDEFINED, -rank_in(MPI_COMM_WORLD), &others);
    if (others != MPI_COMM_NULL) compare(others, SCATTERED, expected), MPI_Comm_free(&others);
    free(expected), free_rows(whole);

    /* Destructors of C++ programs come this late. */
    MPI_Comm world = MPI_COMM_WORLD;
    Session late = begin("", &world, AMGX_mode_dDDI);
    MPI_Finalize();
    end(late);
    return 0;
}
