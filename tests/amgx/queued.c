/* A program whose copies are queued on a GPU. With -DDRIVER, this is the made-up driver that it uses.
 *
 * That has one array of pinned memory, one on its device, and a queue of one copy, which runs when it is waited for. */
#include <stddef.h>
#include <string.h>

enum { COUNT = 4, BYTES = COUNT * sizeof(double) };
extern double pinned[COUNT], device[COUNT];
void queue_copy(double *target, const double *source);

#ifdef DRIVER
enum { INVALID_VALUE = 1, MEMORY_TYPE = 2, HOST = 1, DEVICE = 2 };
double pinned[COUNT], device[COUNT];
static double *queued_target;
static const double *queued_source;

void queue_copy(double *target, const double *source) { queued_target = target, queued_source = source; }

int cuCtxSynchronize(void) {
    if (queued_target) memcpy(queued_target, queued_source, BYTES);
    return queued_target = NULL, 0;
}

int cuPointerGetAttribute(int *value, int attribute, const double *address) {
    if (address != pinned && address != device) return INVALID_VALUE;
    return *value = attribute != MEMORY_TYPE ? 0 : address == pinned ? HOST : DEVICE, 0;
}

int cuMemcpyDtoH_v2(void *target, const void *source, size_t bytes) { return memcpy(target, source, bytes), 0; }
int cuMemcpyHtoD_v2(void *target, const void *source, size_t bytes) { return memcpy(target, source, bytes), 0; }

#define IDLE(name) int name() { return 0; }
IDLE(cuDeviceGet) IDLE(cuDevicePrimaryCtxRetain) IDLE(cuDevicePrimaryCtxRelease_v2)
IDLE(cuCtxPushCurrent_v2) IDLE(cuCtxPopCurrent_v2)

#else
#include "support.h"

int main(void) {
    Session s = begin("", NULL, AMGX_mode_dDDI);
    double *const arrays[] = {pinned, device};
    for (int k = 0; k < 2; k++) {
        const double first[COUNT] = {1, 2, 3, 4};
        double copied[COUNT];
        queue_copy(arrays[k], first);
        OK(AMGX_vector_upload(s.b, COUNT, 1, arrays[k]));
        OK(AMGX_vector_download(s.b, copied));
        CHECK(memcmp(copied, first, BYTES) == 0);

        memset(copied, 0, BYTES), queue_copy(copied, arrays[k]);
        OK(AMGX_vector_set_zero(s.x, COUNT, 1));
        OK(AMGX_vector_download(s.x, arrays[k]));
        CHECK(memcmp(copied, first, BYTES) == 0 && arrays[k][0] == 0);
    }
    end(s);
    return 0;
}
#endif
