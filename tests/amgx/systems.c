/* Every way of reading a system, as AMGX's examples use them. The arguments are files, each with its solution's norm.
 */
#include "support.h"

static MPI_Comm comm;

static double norm_of(Session s) {
    int n, block;
    OK(AMGX_vector_get_size(s.x, &n, &block));
    double *x = download(s.x), sum = 0;
    for (int i = 0; i < n * block; i++) sum += x[i] * x[i];
    free(x);
    return sum;
}

static double solved_norm(Session s, int is_shared) {
    solve(s);
    double sum = norm_of(s);
    if (is_shared) MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, comm);
    return sqrt(sum);
}

static void read_arrays(Session s, const char *file, int nodes, const int *owners, int with_maps) {
    int n, nnz, width, height, *offsets, *local = NULL, count = 0, *neighbors = NULL;
    int *send_sizes = NULL, **send_maps = NULL, *receive_sizes = NULL, **receive_maps = NULL;
    void *global = NULL, *values, *diagonal, *b, *x;
    if (with_maps) {
        OK(AMGX_read_system_maps_one_ring(&n, &nnz, &width, &height, &offsets, &local, &values, &diagonal, &b, &x,
                                          &count, &neighbors, &send_sizes, &send_maps, &receive_sizes, &receive_maps,
                                          s.resources, AMGX_mode_dDDI, file, 1, size_of(comm), NULL, nodes, owners));
        OK(AMGX_matrix_comm_from_maps_one_ring(s.A, 1, count, neighbors, send_sizes, (const int **)send_maps,
                                               receive_sizes, (const int **)receive_maps));
        OK(AMGX_vector_bind(s.x, s.A));
        OK(AMGX_matrix_upload_all(s.A, n, nnz, width, height, offsets, local, values, diagonal));
    } else {
        OK(AMGX_read_system_global(&n, &nnz, &width, &height, &offsets, &global, &values, &diagonal, &b, &x,
                                   s.resources, AMGX_mode_dDDI, file, 2, size_of(comm), NULL, nodes, owners));
        OK(AMGX_matrix_upload_all_global(s.A, nodes, n, nnz, width, height, offsets, global, values, diagonal, 2, 2,
                                         owners));
    }
    OK(AMGX_vector_upload(s.b, n, width, b));
    OK(AMGX_vector_upload(s.x, n, width, x));
    OK(AMGX_free_system_maps_one_ring(offsets, with_maps ? local : (int *)global, values, diagonal, b, x, count,
                                      neighbors, send_sizes, send_maps, receive_sizes, receive_maps));
}

static void check_file(Session s, const char *file, double expected) {
    int nodes, width, height;
    OK(AMGX_read_system(s.A, s.b, s.x, file));
    OK(AMGX_matrix_get_size(s.A, &nodes, &width, &height));
    CHECK(fabs(solved_norm(s, 0) / expected - 1) < 1e-7);
    double *whole = download(s.x);

    int *scattered = NEW(int, nodes);
    for (int node = 0; node < nodes; node++) scattered[node] = node / 10 % size_of(comm);
    for (int way = 0; way < 6; way++) {
        const int *owners = way % 2 ? scattered : NULL;
        if (way < 4) read_arrays(s, file, nodes, owners, way / 2);
        else OK(AMGX_read_system_distributed(s.A, s.b, s.x, file, 1, size_of(comm), NULL, nodes, owners));
        CHECK(fabs(solved_norm(s, 1) / expected - 1) < 1e-7);
    }

    /* What the ranks write together is the system in its first order, with the solution as the guess. */
    OK(AMGX_write_system(s.A, s.b, s.x, "written.mtx"));
    OK(AMGX_read_system(s.A, s.b, s.x, "written.mtx"));
    double *written = download(s.x);
    for (int i = 0; i < nodes * width; i++) CHECK(fabs(written[i] - whole[i]) < 1e-7 * expected);
    CHECK(fabs(solved_norm(s, 0) / expected - 1) < 1e-7);
    free(whole), free(written), free(scattered);
}

/* Boxes side by side in y make the Laplacian on a cube. */
static void check_generated(Session s) {
    const int ranks = size_of(comm), side = 2 * ranks;
    OK(AMGX_generate_distributed_poisson_7pt(s.A, s.b, s.x, 1, 1, side, 2, side, 1, ranks, 1));
    const double norm = solved_norm(s, 1);
    int is_symmetric[2], is_dominant;
    OK(AMGX_matrix_check_symmetry(s.A, is_symmetric, is_symmetric + 1));
    OK(AMGX_matrix_check_diag_dominant(s.A, &is_dominant));
    CHECK(is_symmetric[0] && is_symmetric[1] && is_dominant);
    OK(AMGX_matrix_vector_multiply(s.A, s.x, s.x));
    double *product = download(s.x), *ones = NEW(double, side * side * side);
    for (int i = 0; i < 2 * side * side; i++) CHECK(fabs(product[i] - 1) < 1e-8);

    Session alone = begin("solver=PCG, " TIGHT, NULL, AMGX_mode_hDDI);
    Rows a = laplacian(side, NULL, 0);
    for (int i = 0; i < a.n; i++) ones[i] = 1;
    OK(upload_global(alone.A, a.n, a, NULL));
    upload_vector(alone.b, a.n, ones);
    CHECK(fabs(solved_norm(alone, 0) / norm - 1) < 1e-9);
    end(alone), free_rows(a), free(product), free(ones);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    comm = MPI_COMM_WORLD;
    Session s = begin("solver=FGMRES, max_iters=100, " TIGHT, &comm, AMGX_mode_dDDI);
    for (int k = 1; k + 1 < argc; k += 2) check_file(s, argv[k], atof(argv[k + 1]));
    check_generated(s);
    end(s);
    MPI_Finalize();
    return 0;
}
