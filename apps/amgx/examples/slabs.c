/* Poisson's equation on a cube of 32^3 points, of which each rank has a slab. */
#include <amgx_c.h>
#include <mpi.h>

enum { SIDE = 32, PLANE = SIDE * SIDE };

int main(int argc, char **argv) {
    MPI_Comm comm = MPI_COMM_WORLD;
    int level, rank, ranks, nnz = 0, iterations;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level); /* Set-up has threads, which make no MPI call. */
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);

    /* This rank's rows, with global columns. */
    const int first = rank * SIDE / ranks * PLANE, n = (rank + 1) * SIDE / ranks * PLANE - first;
    int *offsets = calloc(n + 1, sizeof *offsets);
    int64_t *columns = malloc(7 * n * sizeof *columns);
    double *values = malloc(7 * n * sizeof *values), *u = malloc(n * sizeof *u);
    for (int i = 0, row = first; i < n; i++, row++) {
        columns[nnz] = row, values[nnz++] = 6;
        for (int stride = 1; stride <= PLANE; stride *= SIDE) {
            if (row / stride % SIDE > 0) columns[nnz] = row - stride, values[nnz++] = -1;
            if (row / stride % SIDE < SIDE - 1) columns[nnz] = row + stride, values[nnz++] = -1;
        }
        offsets[i + 1] = nnz;
        u[i] = 1;
    }

    AMGX_config_handle config;
    AMGX_resources_handle resources;
    AMGX_matrix_handle A;
    AMGX_vector_handle b, x;
    AMGX_solver_handle solver;
    AMGX_SOLVE_STATUS status;
    AMGX_SAFE_CALL(AMGX_initialize());
    AMGX_SAFE_CALL(AMGX_config_create(&config, "config_version=2, solver=PCG, preconditioner(amg)=AMG, "
                                               "amg:max_iters=1, monitor_residual=1, convergence=RELATIVE_INI, "
                                               "tolerance=1e-10, exception_handling=1"));
    /* With no list of devices, the ranks of a node take its GPUs in turn. From here on, an error ends the program. */
    AMGX_SAFE_CALL(AMGX_resources_create(&resources, config, &comm, 0, NULL));
    AMGX_matrix_create(&A, resources, AMGX_mode_dDDI);
    AMGX_vector_create(&b, resources, AMGX_mode_dDDI);
    AMGX_vector_create(&x, resources, AMGX_mode_dDDI);
    AMGX_solver_create(&solver, resources, AMGX_mode_dDDI, config);

    AMGX_matrix_upload_all_global(A, SIDE * PLANE, n, nnz, 1, 1, offsets, columns, values, NULL, 1, 1, NULL);
    AMGX_vector_upload(b, n, 1, u);
    AMGX_solver_setup(solver, A);
    AMGX_solver_solve_with_0_initial_guess(solver, b, x);
    AMGX_vector_download(x, u);
    AMGX_solver_get_status(solver, &status);
    AMGX_solver_get_iterations_number(solver, &iterations);

    double sum = 0;
    for (int i = 0; i < n; i++) sum += u[i];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, comm);
    if (rank == 0) printf("status %d after %d iterations, mean %.6f\n", status, iterations, sum / (SIDE * PLANE));

    AMGX_solver_destroy(solver);
    AMGX_vector_destroy(x);
    AMGX_vector_destroy(b);
    AMGX_matrix_destroy(A);
    AMGX_resources_destroy(resources);
    AMGX_config_destroy(config);
    AMGX_finalize();
    free(offsets), free(columns), free(values), free(u);
    MPI_Finalize();
    return status;
}
