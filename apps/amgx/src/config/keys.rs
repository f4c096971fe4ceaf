//! AMGX's parameters. Any other name is a typing error.

/// What a parameter takes.
#[derive(Clone, Copy)]
pub(super) enum Takes {
    Count,
    NonNegative,
    Number,
    OneOf(&'static str),
    Word,
}

const SOLVERS: &str = "AMG PCG PCGF CG PBICGSTAB BICGSTAB GMRES FGMRES IDR IDRMSYNC CHEBYSHEV CHEBYSHEV_POLY \
    POLYNOMIAL KPZ_POLYNOMIAL BLOCK_JACOBI JACOBI JACOBI_L1 CF_JACOBI GS MULTICOLOR_GS FIXCOLOR_GS MULTICOLOR_ILU \
    MULTICOLOR_DILU JACOBI_NO_CUSP KACZMARZ DENSE_LU_SOLVER NOSOLVER";

/// Those that are followed here.
const FOLLOWED: &[(&str, Takes)] = &[
    ("solver preconditioner", Takes::OneOf(SOLVERS)),
    (
        "convergence",
        Takes::OneOf("ABSOLUTE RELATIVE_INI RELATIVE_INI_CORE RELATIVE_MAX RELATIVE_MAX_CORE COMBINED_REL_INI_ABS"),
    ),
    ("norm", Takes::OneOf("L1 L2 LMAX L1_SCALED")),
    ("block_format", Takes::OneOf("ROW_MAJOR COL_MAJOR")),
    ("matrix_writer", Takes::OneOf("MATRIXMARKET BINARY")),
    ("config_version", Takes::OneOf("1 2")),
    ("tolerance alt_rel_tolerance", Takes::NonNegative),
    ("rel_div_tolerance", Takes::Number),
    (
        "max_iters gmres_n_restart monitor_residual store_res_history use_scalar_norm print_solve_stats \
         print_grid_stats print_config obtain_timings verbosity_level exception_handling determinism_flag \
         rhs_from_a block_convert",
        Takes::Count,
    ),
];

/// Those that pick among the inner workings of AMGX.
const INNER: &[(&str, Takes)] = &[
    ("smoother fine_smoother coarse_smoother coarse_solver", Takes::OneOf(SOLVERS)),
    ("algorithm", Takes::OneOf("CLASSICAL AGGREGATION ENERGYMIN")),
    ("cycle", Takes::OneOf("V W F CG CGF")),
    ("interpolator", Takes::OneOf("D1 D2 MULTIPASS")),
    (
        "selector",
        Takes::OneOf(
            "PMIS HMIS AGGRESSIVE_PMIS AGGRESSIVE_HMIS CR SIZE_2 SIZE_4 SIZE_8 MULTI_PAIRWISE GEO DUMMY \
             PARALLEL_GREEDY_SELECTOR",
        ),
    ),
    (
        "aggressive_interpolator aggressive_selector boundary_coloring coarseAgenerator coarseAgenerator_coarse \
         coloring_custom_arg communicator cusparse_spgemm_alg energymin_interpolator energymin_selector halo_coloring \
         matrix_coloring_scheme scaling separation_exterior separation_interior strength",
        Takes::Word,
    ),
    (
        "GS_L1_variant affinity_iterations affinity_vectors aggregate_size aggregation_edge_weight_component \
         aggregation_passes aggressive_levels amg_consolidation_flag amg_host_levels_rows cf_smoothing_mode \
         cheby_max_lambda cheby_min_lambda chebyshev_lambda_estimate_mode chebyshev_polynomial_order coarsen_threshold \
         coarsest_sweeps coloring_level coloring_try_remove_last_colors complex_conversion convergence_analysis \
         cusparse_spgemm_fraction cycle_iters dense_lu_max_rows dense_lu_num_rows device_alloc_scaling_factor \
         device_alloc_scaling_threshold device_consolidation_pool_size device_mem_pool_max_alloc_size \
         device_mem_pool_size device_mem_pool_size_limit error_scaling exact_coarse_solve filter_weights \
         filter_weights_alpha fine_level_consolidation fine_levels finest_sweeps full_ghost_level geometric_dim \
         ghost_offdiag_limit gmres_krylov_dim handshaking_phases high_priority_stream ilu_sparsity_level initial_color \
         insert_diag_while_reordering intensive_smoothing interp_max_elements interp_truncation_factor jacobi_iters \
         kaczmarz_coloring_needed kpz_mu kpz_order late_rejection matrix_consolidation_lower_threshold \
         matrix_consolidation_upper_threshold matrix_halo_exchange max_coarse_iters max_levels max_matching_iterations \
         max_num_hash max_row_sum max_unassigned_percentage max_uncolored_percentage merge_singletons min_block_rows \
         min_coarse_rows min_fine_rows min_rows_latency_hiding modified_handshake notay_weights num_colors num_streams \
         postsweeps presweeps print_aggregation_info print_coloring_info print_vis_data relaxation_factor \
         reorder_cols_by_color reuse_scale scaling_smoother_steps serial_matching serialize_threads smoother_weight \
         solver_verbose spmm_gmem_size spmm_max_attempts spmm_no_sort spmm_verbose strength_threshold \
         structure_reuse_levels subspace_dim_s symmetric_GS use_bsrxmv use_cuda_ipc_consolidation use_cusparse_kernels \
         use_cusparse_spgemm use_opt_kernels use_sum_stopping_criteria weakness_bound weight_formula",
        Takes::Number,
    ),
];

fn listed(table: &'static [(&str, Takes)]) -> impl Iterator<Item = (&'static str, Takes)> {
    table.iter().flat_map(|&(keys, takes)| keys.split(' ').map(move |key| (key, takes)))
}

pub(super) fn is_followed(key: &str) -> bool {
    listed(FOLLOWED).any(|known| known.0 == key)
}

/// Why `key` cannot have this `value`, if it cannot.
pub(super) fn check(key: &str, value: &str) -> Result<(), String> {
    let mut all = listed(FOLLOWED).chain(listed(INNER));
    let Some((_, takes)) = all.find(|known| known.0 == key) else {
        if key.starts_with("eig_") {
            return Err(format!("`{key}` belongs to the eigensolvers, which are not offered"));
        }
        let distance = |known: &&str| strsim::levenshtein(known, &key.to_lowercase());
        let nearest = listed(FOLLOWED).chain(listed(INNER)).map(|known| known.0).min_by_key(distance);
        let hint =
            nearest.filter(|nearest| distance(nearest) <= 3).map(|nearest| format!("; did you mean `{nearest}`?"));
        return Err(format!("`{key}` is no parameter{}", hint.unwrap_or_default()));
    };
    let number = value.parse::<f64>().ok().filter(|number| number.is_finite());
    let wanted = match takes {
        Takes::Count if !number.is_some_and(|number| number >= 0.0 && number.fract() == 0.0) => "a whole number from 0",
        Takes::NonNegative if !number.is_some_and(|number| number >= 0.0) => "a number from 0, such as 1e-8",
        Takes::Number if number.is_none() => "a number",
        Takes::OneOf(words) if !words.split(' ').any(|word| word == value) => &format!("one of {words}"),
        _ => return Ok(()),
    };
    Err(format!("{key} is `{value}`; give {wanted}"))
}
