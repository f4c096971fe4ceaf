/* AMGX's eigensolvers, so that programs link. Halogrid has none: each call returns AMGX_RC_NOT_IMPLEMENTED. */
#ifndef __AMGX_EIG_C_H_INCLUDE__
#define __AMGX_EIG_C_H_INCLUDE__

#include "amgx_c.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct AMGX_eigensolver_handle_struct { char AMGX_eigensolver_handle_dummy; } *AMGX_eigensolver_handle;

AMGX_RC AMGX_eigensolver_create(AMGX_eigensolver_handle *solver, AMGX_resources_handle rsc, AMGX_Mode mode,
                                const AMGX_config_handle cfg);
AMGX_RC AMGX_eigensolver_setup(AMGX_eigensolver_handle solver, AMGX_matrix_handle mtx);
AMGX_RC AMGX_eigensolver_pagerank_setup(AMGX_eigensolver_handle solver, AMGX_vector_handle a);
AMGX_RC AMGX_eigensolver_solve(AMGX_eigensolver_handle solver, AMGX_vector_handle x);
AMGX_RC AMGX_eigensolver_destroy(AMGX_eigensolver_handle solver);

#ifdef __cplusplus
}
#endif

#endif
