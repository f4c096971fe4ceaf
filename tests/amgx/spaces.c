/* AMS and ADS on a box of cubes: curl curl and grad div, each with a small lumped mass and an essential boundary.
 *
 * A vertex, an edge, a face or a cell is a point of the grid of twice the size, with 0 to 3 odd coordinates.
 */
#include "support.h"

enum { CELLS = 12, SIDE = 2 * CELLS + 1, POINTS = SIDE * SIDE * SIDE };
static const int STRIDES[3] = {1, SIDE, SIDE * SIDE};
static int ids[POINTS], counts[4];

static int coordinate(int point, int axis) { return point / STRIDES[axis] % SIDE; }
static int is_odd(int point, int axis) { return coordinate(point, axis) % 2; }
static int dimension_of(int point) { return is_odd(point, 0) + is_odd(point, 1) + is_odd(point, 2); }

static int is_on_boundary(int point) {
    for (int axis = 0; axis < 3; axis++)
        if (coordinate(point, axis) % (SIDE - 1) == 0) return 1;
    return 0;
}

/* The incidence of `point` with its side that lies `step` (1 or -1) along an odd `axis`. */
static double incidence(int point, int axis, int step) {
    for (int lower = 0; lower < axis; lower++) step *= is_odd(point, lower) ? -1 : 1;
    return step;
}

static int is_own(int point, int dimension) {
    const MPI_Comm comm = MPI_COMM_WORLD;
    return dimension_of(point) == dimension && point * size_of(comm) / POINTS == rank_in(comm);
}

#define FOR_SIDES(axis, step)            \
    for (int axis = 0; axis < 3; axis++) \
        for (int step = -1; step <= 1; step += 2)

static Rows derivative(int dimension) {
    Rows d = no_rows(counts[dimension], 6);
    for (int point = 0; point < POINTS; point++) {
        if (!is_own(point, dimension)) continue;
        FOR_SIDES(axis, step)
        if (is_odd(point, axis)) add_entry(&d, ids[point + step * STRIDES[axis]], incidence(point, axis, step));
        end_row(&d, ids[point]);
    }
    return d;
}

/* D'D + I / CELLS^2 for the derivative D of the unknowns of this dimension, with its terms unsummed. */
static Rows matrix(int dimension) {
    Rows a = no_rows(counts[dimension], 17);
    for (int point = 0; point < POINTS; point++) {
        if (!is_own(point, dimension)) continue;
        add_entry(&a, ids[point], is_on_boundary(point) ? 1 : 1.0 / (CELLS * CELLS));
        FOR_SIDES(up, back) {
            if (is_on_boundary(point) || is_odd(point, up)) continue;
            const int above = point - back * STRIDES[up];
            FOR_SIDES(axis, step) {
                const int other = above + step * STRIDES[axis];
                if (is_odd(above, axis) && !is_on_boundary(other))
                    add_entry(&a, ids[other], incidence(above, up, back) * incidence(above, axis, step));
            }
        }
        end_row(&a, ids[point]);
    }
    return a;
}

static void check(int dimension) {
    MPI_Comm comm = MPI_COMM_WORLD;
    Rows a = matrix(dimension), gradient = derivative(1), curl = derivative(2);
    double *coordinates = NEW(double, 3 * counts[0]);
    int vertices = 0;
    for (int point = 0; point < POINTS; point++) {
        if (!is_own(point, 0)) continue;
        for (int axis = 0; axis < 3; axis++) coordinates[3 * vertices + axis] = coordinate(point, axis) / (SIDE - 1.0);
        vertices++;
    }

    Session s =
        begin("solver=PCG, monitor_residual=1, convergence=RELATIVE_INI, tolerance=1e-13", &comm, AMGX_mode_dDDI);
    OK(upload_global(s.A, counts[dimension], a, NULL));
    upload_rhs(s, a);
    OK(AMGX_matrix_attach_vertices(s.A, vertices, 3, coordinates));
    CHECK(AMGX_solver_setup(s.solver, s.A) == AMGX_RC_BAD_PARAMETERS);
    if (dimension == 2) OK(AMGX_matrix_attach_curl(s.A, curl.n, curl.nnz, curl.offsets, curl.columns, curl.values));
    for (int is_sound = 0; is_sound < 2; is_sound++) {
        gradient.values[0] *= -1;
        OK(AMGX_matrix_attach_gradient(s.A, gradient.n, gradient.nnz, gradient.offsets, gradient.columns,
                                       gradient.values));
        CHECK(is_sound || AMGX_solver_setup(s.solver, s.A) == AMGX_RC_BAD_PARAMETERS);
    }
    const int iterations = solve(s);
    if (rank_in(comm) == 0) printf("%s: %d iterations\n", dimension == 1 ? "AMS" : "ADS", iterations);
    CHECK(iterations < 60);
    check_solution(s, a, 1);
    end(s), free_rows(a), free_rows(gradient), free_rows(curl), free(coordinates);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (int point = 0; point < POINTS; point++) ids[point] = counts[dimension_of(point)]++;
    check(1), check(2);
    MPI_Finalize();
    return 0;
}
