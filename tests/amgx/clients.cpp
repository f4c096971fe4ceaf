// The calls that AmgXWrapper, pyamgx, PETSc's PCAMGX and MFEM make, in their order and with their configurations.
#include <amgx_config.h>
#include <amgx_eig_c.h>

#include <fstream>
#include <numeric>
#include <string>
#include <vector>

#include "support.h"

namespace {

using Vector = std::vector<double>;
constexpr int SIDE = 14, ROWS = SIDE * SIDE * SIDE;
MPI_Comm comm;

template <class Index>
std::vector<Index> partition_offsets(int n) {
    std::vector<int> counts(size_of(comm));
    MPI_Allgather(&n, 1, MPI_INT, counts.data(), 1, MPI_INT, comm);
    std::vector<Index> offsets(counts.size() + 1);
    std::partial_sum(counts.begin(), counts.end(), offsets.begin() + 1);
    return offsets;
}

template <class Index>
void upload_distributed(const Session &s, const Rows &a, const Index *columns) {
    const auto offsets = partition_offsets<Index>(a.n);
    AMGX_distribution_handle distribution;
    AMGX_SAFE_CALL(AMGX_distribution_create(&distribution, s.config))
    AMGX_SAFE_CALL(AMGX_distribution_set_32bit_colindices(distribution, sizeof(Index) == 4))
    AMGX_SAFE_CALL(AMGX_distribution_set_partition_data(distribution, AMGX_DIST_PARTITION_OFFSETS, offsets.data()))
    AMGX_SAFE_CALL(AMGX_matrix_upload_distributed(s.A, ROWS, a.n, a.nnz, 1, 1, a.offsets, columns, a.values, nullptr,
                                                  distribution))
    AMGX_SAFE_CALL(AMGX_distribution_destroy(distribution))
    AMGX_SAFE_CALL(AMGX_solver_setup(s.solver, s.A))
    AMGX_SAFE_CALL(AMGX_vector_bind(s.x, s.A))
    AMGX_SAFE_CALL(AMGX_vector_bind(s.b, s.A))
}

void start_library() {
    OK(AMGX_initialize());
    OK(AMGX_initialize_plugins());
    OK(AMGX_register_print_callback([](const char *text, int) { fputs(text, stdout); }));
    OK(AMGX_install_signal_handler());
}

void end_library(const Session &s) {
    end(s);
    OK(AMGX_finalize_plugins());
    OK(AMGX_finalize());
}

double dot(const Vector &x, const Vector &y) {
    double sum = std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, comm);
    return sum;
}

// A preconditioner for CG must be linear, symmetric and positive.
template <class Apply>
void check_preconditioner(const Rows &a, Apply apply) {
    Vector u(a.n), v(a.n), sum(a.n);
    for (int i = 0; i < a.n; i++) u[i] = exact(a.ids[i]), v[i] = a.ids[i] % 5 - 1, sum[i] = u[i] + 3 * v[i];
    const Vector mu = apply(u), mv = apply(v);
    Vector defect = apply(sum);
    for (int i = 0; i < a.n; i++) defect[i] -= mu[i] + 3 * mv[i];
    CHECK(dot(defect, defect) < 1e-10 * dot(mu, mu));
    CHECK(dot(u, mu) > 0 && fabs(dot(v, mu) / dot(u, mv) - 1) < 1e-4);
    CHECK(apply(u) == mu);
}

// PetIBM and OpenFOAM give it negative definite matrices.
void amgx_wrapper(Rows a) {
    const std::string file = "wrapper-" + std::to_string(rank_in(comm)) + ".info";
    std::ofstream(file) << "# PCG with AMG\r\nconfig_version=2\r\n\r\ncommunicator=MPI\r\nsolver(pcg)=PCG\r\n"
                           "pcg:preconditioner(prec)=AMG\r\npcg:monitor_residual=1\r\npcg:store_res_history=1\r\n"
                           "pcg:norm=L1_SCALED\r\npcg:tolerance=1e-12\r\nprec:max_iters=1\r\nprec:cycle=V";
    start_library();
    Session s;
    int device = 0, rings;
    OK(AMGX_config_create_from_file(&s.config, file.c_str()));
    OK(AMGX_config_add_parameters(&s.config, "exception_handling=1"));
    AMGX_resources_create(&s.resources, s.config, &comm, 1, &device);
    AMGX_vector_create(&s.x, s.resources, AMGX_mode_dDDI);
    AMGX_vector_create(&s.b, s.resources, AMGX_mode_dDDI);
    AMGX_matrix_create(&s.A, s.resources, AMGX_mode_dDDI);
    AMGX_solver_create(&s.solver, s.resources, AMGX_mode_dDDI, s.config);
    AMGX_config_get_default_number_of_rings(s.config, &rings);
    CHECK(rings == 2);
    upload_distributed(s, a, a.narrow);

    Vector values(a.values, a.values + a.nnz);
    for (double &value : values) value *= -2;
    AMGX_matrix_replace_coefficients(s.A, a.n, a.nnz, values.data(), nullptr);
    AMGX_solver_resetup(s.solver, s.A);
    upload_vector(s.x, a.n, Vector(a.n).data());
    upload_rhs(s, a);
    AMGX_solver_solve(s.solver, s.b, s.x);
    CHECK(status_of(s) == AMGX_SOLVE_SUCCESS);
    check_solution(s, a, -0.5);
    double first, last;
    AMGX_solver_get_iteration_residual(s.solver, 0, 0, &first);
    AMGX_solver_get_iteration_residual(s.solver, iterations_of(s), 0, &last);
    CHECK(fabs(first - 1) < 1e-12 && last <= 1e-12);
    end_library(s);
}

// Its own tests use the empty configuration, and compare error strings.
void pyamgx() {
    OK(AMGX_initialize());
    Session s = begin("", nullptr, AMGX_mode_dDDI);
    const int offsets[] = {0, 1, 2, 3};
    const double ones[] = {1, 1, 1}, b[] = {1, 2, 4};
    OK(AMGX_matrix_upload_all(s.A, 3, 3, 1, 1, offsets, offsets, ones, nullptr));
    OK(AMGX_vector_set_zero(s.x, 3, 1));
    OK(AMGX_vector_upload(s.b, 3, 1, b));
    OK(AMGX_solver_setup(s.solver, s.A));
    OK(AMGX_solver_solve(s.solver, s.b, s.x));
    double x[3];
    OK(AMGX_pin_memory(x, sizeof x));
    OK(AMGX_vector_download(s.x, x));
    OK(AMGX_unpin_memory(x));
    CHECK(status_of(s) == AMGX_SOLVE_SUCCESS && fabs(x[2] - 4) < 1e-12);

    char text[64];
    OK(AMGX_get_error_string(AMGX_RC_BAD_PARAMETERS, text, sizeof text));
    CHECK(std::string(text) == "Incorrect parameters for amgx call.");
    AMGX_config_handle config;
    CHECK(AMGX_config_create(&config, " max_levels = 10 \n max_iters \t= 10\n") == AMGX_RC_BAD_CONFIGURATION);
    AMGX_eigensolver_handle eigensolver;
    CHECK(AMGX_eigensolver_create(&eigensolver, s.resources, AMGX_mode_dDDI, s.config) == AMGX_RC_NOT_IMPLEMENTED);
    end(s);
    OK(AMGX_finalize());
}

// It uploads an unset solution before each cycle.
void petsc(Rows a) {
    start_library();
    Session s = begin(
        "config_version=2,determinism_flag=1,exact_coarse_solve=1,solver(amg)=AMG,amg:algorithm=CLASSICAL,"
        "amg:cycle=V,amg:smoother(smooth)=BLOCK_JACOBI,smooth:relaxation_factor=0.900000,"
        "amg:interpolator=D2,amg:selector=PMIS,amg:presweeps=1,amg:postsweeps=1,amg:max_levels=100,"
        "amg:dense_lu_num_rows=1,amg:strength_threshold=0.500000,amg:coarse_solver=DENSE_LU_SOLVER,"
        "amg:max_iters=1,amg:monitor_residual=0",
        &comm, AMGX_mode_dDDI);
    upload_distributed(s, a, a.narrow);
    OK(AMGX_matrix_replace_coefficients(s.A, a.n, a.nnz, a.values, nullptr));
    OK(AMGX_solver_resetup(s.solver, s.A));
    check_preconditioner(a, [&](const Vector &r) {
        Vector z(a.n, NAN);
        upload_vector(s.x, a.n, z.data()), upload_vector(s.b, a.n, r.data());
        OK(AMGX_solver_solve_with_0_initial_guess(s.solver, s.b, s.x));
        CHECK(status_of(s) == AMGX_SOLVE_SUCCESS);
        OK(AMGX_vector_download(s.x, z.data()));
        return z;
    });
    end_library(s);
}

// As a preconditioner it takes a few cycles from a zero that it uploads. As a solver it may not monitor.
void mfem(Rows a) {
    for (const std::string cycles : {"1", "2"}) {
        start_library();
        const std::string config = R"({"config_version": 2, "solver": {"solver": "AMG", "scope": "main", "presweeps": 1,
            "interpolator": "D2", "convergence": "ABSOLUTE", "cycle": "V", "max_iters": )" +
                                   cycles + "}}";
        Session s = begin(config.c_str(), &comm, AMGX_mode_dDDI);
        upload_distributed(s, a, a.columns);
        check_preconditioner(a, [&](const Vector &r) {
            Vector z(a.n);
            upload_vector(s.x, a.n, z.data()), upload_vector(s.b, a.n, r.data());
            OK(AMGX_solver_solve(s.solver, s.b, s.x));
            CHECK(status_of(s) == AMGX_SOLVE_SUCCESS && iterations_of(s) == std::stoi(cycles));
            OK(AMGX_vector_download(s.x, z.data()));
            return z;
        });
        end_library(s);
    }
    Session s = begin(R"({"config_version": 2, "solver": {"solver": "PCG", "max_iters": 150, "tolerance": 1e-12,
        "convergence": "RELATIVE_INI_CORE", "norm": "L2", "scope": "main", "preconditioner": {"solver": "AMG",
        "scope": "amg", "max_row_sum": 0.9, "max_iters": 1, "smoother": {"scope": "jacobi", "solver": "JACOBI_L1"}}}})",
                      &comm, AMGX_mode_dDDI);
    upload_distributed(s, a, a.columns);
    upload_rhs(s, a);
    CHECK(solve(s) == 150);
    check_solution(s, a, 1);
    end_library(s);
}

}  // namespace

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    int *owners = equal_shares(ROWS, size_of(comm));
    const Rows a = laplacian(SIDE, owners, rank_in(comm));
    amgx_wrapper(a), pyamgx(), petsc(a), mfem(a);
    MPI_Finalize();
}
