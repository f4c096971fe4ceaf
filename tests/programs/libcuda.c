// A made-up NVIDIA driver. It lists cards and loads code, but runs no kernel.
//
// FAKE_VERSION is the driver's, FAKE_CARDS has the cards' capabilities, as in 61+80+80, FAKE_POOLS is 1 if they have
// memory pools, and FAKE_INIT is what cuInit returns.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_IMAGE = 200, NOT_SUPPORTED = 801 };

static int setting(const char* name) { return getenv(name) ? atoi(getenv(name)) : 0; }

static int capability(int card) {
    char* rest = getenv("FAKE_CARDS");
    int found = 0;
    for (int i = 0; i <= card; i++) found = strtol(rest, &rest, 10);
    return found;
}

static int pooled(void) { return setting("FAKE_POOLS") ? 0 : NOT_SUPPORTED; }
static int allocate(void** memory, size_t bytes) { return *memory = calloc(bytes, 1), 0; }

int cuInit() { return setting("FAKE_INIT"); }
int cuGetErrorString(int error, const char** text) { return *text = "made-up", error == NOT_SUPPORTED ? 0 : 1; }
int cuDriverGetVersion(int* version) { return *version = setting("FAKE_VERSION"), 0; }
int cuDeviceGet(int* device, int number) { return *device = number, 0; }
int cuDeviceGetName(char* name, int size, int card) { return snprintf(name, size, "Fake %d", card), 0; }
int cuDeviceTotalMem_v2(size_t* bytes) { return *bytes = 16e9, 0; }
int cuDeviceGetUuid_v2(char* uuid, int card) { return memset(uuid, card, 16), 0; }

int cuDeviceGetCount(int* count) {
    for (*count = 0; capability(*count); ++*count) {}
    return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int card) {
    switch (attribute) {
    case 8: return *value = 48 << 10, 0;
    case 75: return *value = capability(card) / 10, 0;
    case 76: return *value = capability(card) % 10, 0;
    case 115: return *value = setting("FAKE_POOLS"), 0;
    default: return *value = 0, 0;
    }
}

int cuMemPoolCreate() { return pooled(); }
int cuMemPoolDestroy() { return pooled(); }
int cuMemPoolSetAttribute() { return pooled(); }
int cuMemAllocFromPoolAsync(void** memory, size_t bytes) { return pooled() ? pooled() : allocate(memory, bytes); }
int cuMemFreeAsync() { return pooled(); }
int cuMemAlloc_v2(void** memory, size_t bytes) { return allocate(memory, bytes); }
int cuMemHostAlloc(void** memory, size_t bytes) { return allocate(memory, bytes); }
int cuModuleLoadData(void** module, const char* image) { return *module = 0, memcmp(image, "\177ELF", 4) ? INVALID_IMAGE : 0; }
int cuLaunchKernel() { return NOT_SUPPORTED; }

#define IDLE(name) int name() { return 0; }
IDLE(cuDevicePrimaryCtxRetain) IDLE(cuDevicePrimaryCtxRelease_v2) IDLE(cuCtxSetCurrent)
IDLE(cuStreamCreate) IDLE(cuStreamSynchronize) IDLE(cuStreamDestroy_v2)
IDLE(cuMemFree_v2) IDLE(cuMemFreeHost) IDLE(cuMemsetD8Async) IDLE(cuMemcpyHtoDAsync_v2) IDLE(cuPointerGetAttributes)
IDLE(cuModuleGetFunction) IDLE(cuModuleUnload)
