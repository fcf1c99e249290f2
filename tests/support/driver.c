/* A stand-in for NVIDIA's driver and its management library, for machines with no GPU.

   It runs no kernel. It answers for one GPU of the capability in DRIVER_GPU ("9.0"), or several ("8.0,9.0"), keeps
   "device" memory on the heap, and appends to the file DRIVER_LOG what a real driver would have been asked to do. */

#include <elf.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOT_INITIALISED = 3, NO_CONTEXT = 201, NOT_FOUND = 500 };

static int started;
static void *const CONTEXT = (void *)0x1000;
static __thread void *stack[64];
static __thread int depth;

static void note(const char *what, long detail) {
    FILE *log = fopen(getenv("DRIVER_LOG"), "a");
    fprintf(log, "%d %s %ld\n", getpid(), what, detail);
    fclose(log);
}

static int gpus(void) { return (strlen(getenv("DRIVER_GPU")) + 1) / 4; }
static int digit(int device, int place) { return getenv("DRIVER_GPU")[4 * device + place] - '0'; }
static int succeed(void) { return 0; }

int cuInit(int flags) { if (!started) note("init", 0); started = 1; return 0; }
int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
int cuDeviceGetCount(int *count) { *count = gpus(); return started ? 0 : NOT_INITIALISED; }
int cuDeviceGet(int *device, int number) { *device = number; return 0; }
int cuDeviceGetName(char *name, int length, int device) { strcpy(name, "stand-in"); return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    *value = attribute == 75 ? digit(device, 0) : attribute == 76 ? digit(device, 2) : 1;
    return 0;
}
int cuDevicePrimaryCtxRetain(void **context, int device) { note("context", 0); *context = CONTEXT; return 0; }
int cuCtxGetCurrent(void **context) { *context = depth ? stack[depth - 1] : NULL; return 0; }
int cuCtxSetCurrent(void *context) { depth += !depth; stack[depth - 1] = context; return 0; }
int cuCtxPushCurrent(void *context) { stack[depth < 63 ? depth++ : depth - 1] = context; return 0; }
int cuCtxPopCurrent(void **context) { if (context) cuCtxGetCurrent(context); depth -= !!depth; return 0; }
int cuCtxGetDevice(int *device) { *device = 0; return depth ? 0 : NO_CONTEXT; }
int cuStreamGetCtx(void *stream, void **context) { *context = CONTEXT; return 0; }
int cuMemGetInfo(size_t *left, size_t *total) { *left = *total = 1 << 30; return 0; }
int cuMemAlloc(void **pointer, size_t size) { *pointer = calloc(1, size); return 0; }
int cuMemcpyHtoD(void *to, void *from, size_t size) { memcpy(to, from, size); return 0; }
int cuMemcpyDtoH(void *to, void *from, size_t size) { memcpy(to, from, size); return 0; }
int cuOccupancyMaxPotentialBlockSize(int *grid, int *block) { *grid = 1; *block = 32; return 0; }

int cuLibraryLoadData(void **library, Elf64_Ehdr *image) {
    /* The architecture is in the flags: in the second byte from version 8 of the cubin format on. */
    int shift = image->e_ident[EI_ABIVERSION] >= 8 ? 8 : 0;
    note(memcmp(image, ELFMAG, SELFMAG) ? "load-other" : "load", image->e_flags >> shift & 0xff);
    *library = image;
    return 0;
}

int cuLibraryGetKernel(void **kernel, Elf64_Ehdr *image, const char *name) {
    Elf64_Shdr *sections = (Elf64_Shdr *)((char *)image + image->e_shoff);
    const char *names = (char *)image + sections[image->e_shstrndx].sh_offset;
    for (int number = 0; number < image->e_shnum; number++) {
        const char *section = names + sections[number].sh_name;
        if (!strncmp(section, ".text.", 6) && !strcmp(section + 6, name)) {
            *kernel = &sections[number];
            return 0;
        }
    }
    return NOT_FOUND;
}

int cuKernelGetFunction(void **function, void *kernel) { *function = kernel; return 0; }
int cuLaunchKernel(void) { note("launch", 0); return 0; }
int cuLaunchKernelEx(void) { note("launch", 0); return 0; }

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status) {
#define KNOWN(each) if (!strcmp(name, #each)) *function = each;
    *function = succeed;
    KNOWN(cuInit) KNOWN(cuDriverGetVersion) KNOWN(cuDeviceGetCount) KNOWN(cuDeviceGet) KNOWN(cuDeviceGetName)
    KNOWN(cuDeviceGetAttribute) KNOWN(cuDevicePrimaryCtxRetain) KNOWN(cuCtxGetCurrent) KNOWN(cuCtxSetCurrent)
    KNOWN(cuCtxPushCurrent) KNOWN(cuCtxPopCurrent) KNOWN(cuCtxGetDevice) KNOWN(cuStreamGetCtx) KNOWN(cuMemGetInfo)
    KNOWN(cuMemAlloc) KNOWN(cuMemcpyHtoD) KNOWN(cuMemcpyDtoH) KNOWN(cuOccupancyMaxPotentialBlockSize)
    KNOWN(cuLibraryLoadData) KNOWN(cuLibraryGetKernel) KNOWN(cuKernelGetFunction) KNOWN(cuLaunchKernel)
    KNOWN(cuLaunchKernelEx)
    if (!strcmp(name, "cuGetProcAddress")) *function = cuGetProcAddress_v2;
    if (status) *status = 0;
    return 0;
}

int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = gpus(); return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, intptr_t *device) { *device = index + 1; return 0; }
int nvmlDeviceGetCudaComputeCapability(intptr_t device, int *major, int *minor) {
    *major = digit(device - 1, 0);
    *minor = digit(device - 1, 2);
    return 0;
}
