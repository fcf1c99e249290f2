/* A stand-in for NVIDIA's driver and its management library, for machines with no GPU. It runs no kernel.

   DRIVER_GPU         the capability of each GPU: "9.0", or "8.0,9.0". GPU n has the UUID GPU-anananan-anan-...
   DRIVER_EXCLUSIVE   if set, the GPUs are in the exclusive compute mode: one process at a time has a context on each
   DRIVER_LOG         a file, to which it appends "PID WHAT DETAIL" for each init, context, load and launch,
                      and a line "cooperative" with the number of blocks before such a launch

   It follows cuda.h and the CUDA programming guide in these: nothing works before cuInit, or in a fork made after it;
   CUDA_VISIBLE_DEVICES chooses and orders the GPUs; each GPU has its own context; a GPU refuses a cubin that it
   cannot run; and a cooperative launch is refused unless all its blocks fit on the GPU at once. "Device" memory is on
   the heap. A function that is not written here succeeds and does nothing. */

#define _GNU_SOURCE
#include <elf.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ERRORS(X) \
    X(INVALID_VALUE, 1) X(NOT_INITIALIZED, 3) X(DEVICE_UNAVAILABLE, 46) X(NO_DEVICE, 100) X(INVALID_DEVICE, 101) \
    X(INVALID_IMAGE, 200) X(INVALID_CONTEXT, 201) X(NO_BINARY_FOR_GPU, 209) X(INVALID_HANDLE, 400) X(NOT_FOUND, 500) \
    X(COOPERATIVE_LAUNCH_TOO_LARGE, 720) X(NOT_SUPPORTED, 801)
#define NUMBER(name, number) name = number,
enum { ERRORS(NUMBER) MOST = 8 };
enum { MULTIPROCESSORS = 4, THREADS_PER_BLOCK = 1024, THREADS_PER_MULTIPROCESSOR = 1536, BLOCKS_PER_MULTIPROCESSOR = 16 };

typedef struct { int device, arch, users, lock; char uuid[41]; } Gpu; /* it serves as its own primary context */
typedef struct { Elf64_Ehdr *image; int arch, specific; } Library;
typedef struct { Library *library; Gpu *context; } Function; /* with no context, it is a CUkernel */
typedef struct { int id, padding, value[16]; } Attribute; /* CUlaunchAttribute */
typedef struct { unsigned grid[3], block[3], shared; void *stream; Attribute *attributes; unsigned count; } Launch;

static Gpu gpus[MOST], *visible[MOST];
static int installed, count;
static pid_t started;
static __thread Gpu *stack[64];
static __thread int depth;

#define CURRENT (depth ? stack[depth - 1] : NULL)
#define NEED_INIT if (started != getpid()) return NOT_INITIALIZED
#define NEED_DEVICE(device) NEED_INIT; if (device < 0 || device >= count) return INVALID_DEVICE
#define NEED_CONTEXT NEED_INIT; if (!CURRENT) return INVALID_CONTEXT

static int succeed(void) { return 0; }

static void note(const char *what, long detail) {
    FILE *log = fopen(getenv("DRIVER_LOG"), "a");
    fprintf(log, "%d %s %ld\n", getpid(), what, detail);
    fclose(log);
}

/* The GPUs */

__attribute__((constructor)) static void install(void) {
    char *rest = strdup(getenv("DRIVER_GPU"));
    for (char *word; (word = strsep(&rest, ",")); installed++) {
        int major, minor;
        sscanf(word, "%d.%d", &major, &minor);
        gpus[installed].arch = 10 * major + minor;
        strcpy(gpus[installed].uuid, "GPU-anananan-anan-anan-anan-anananananan");
        for (char *letter = gpus[installed].uuid; *letter; letter++)
            if (*letter == 'n') *letter = '0' + installed;
    }
}

/* By its index, or by enough of its UUID to tell it from the others. */
static Gpu *named(const char *word) {
    char *end;
    long index = strtol(word, &end, 10);
    if (*word && !*end) return index >= 0 && index < installed ? &gpus[index] : NULL;
    Gpu *found = NULL;
    for (int number = 0; number < installed && !strncmp(word, "GPU-", 4); number++)
        if (!strncmp(gpus[number].uuid, word, strlen(word))) {
            if (found) return NULL;
            found = &gpus[number];
        }
    return found;
}

int cuInit(int flags) {
    if (started) return started == getpid() ? 0 : NOT_INITIALIZED;
    count = 0;
    if (getenv("CUDA_VISIBLE_DEVICES")) { /* an invalid name hides its GPU and all that follow it */
        char *rest = strdup(getenv("CUDA_VISIBLE_DEVICES")), *word;
        while (count < MOST && (word = strsep(&rest, ",")) && (visible[count] = named(word))) count++;
    } else
        for (; count < installed; count++) visible[count] = &gpus[count];
    if (!count) return NO_DEVICE;
    for (int device = 0; device < count; device++) visible[device]->device = device;
    started = getpid();
    note("init", 0);
    return 0;
}

int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
int cuGetExportTable(void) { return NOT_SUPPORTED; } /* NVRTC asks for the driver's private cache */
int cuDeviceGetCount(int *number) { NEED_INIT; *number = count; return 0; }
int cuDeviceGet(int *device, int number) { NEED_DEVICE(number); *device = number; return 0; }
int cuDeviceGetName(char *name, int length, int device) { NEED_DEVICE(device); strcpy(name, "stand-in"); return 0; }
int cuDeviceGetUuid(char *uuid, int device) {
    NEED_DEVICE(device);
    memset(uuid, 0xa0 + (visible[device] - gpus), 16);
    return 0;
}
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    NEED_DEVICE(device);
    switch (attribute) { /* CU_DEVICE_ATTRIBUTE_... */
    case 1: *value = THREADS_PER_BLOCK; break;
    case 16: *value = MULTIPROCESSORS; break;
    case 20: *value = getenv("DRIVER_EXCLUSIVE") ? 3 : 0; break; /* the compute mode */
    case 39: *value = THREADS_PER_MULTIPROCESSOR; break;
    case 75: *value = visible[device]->arch / 10; break;
    case 76: *value = visible[device]->arch % 10; break;
    case 106: *value = BLOCKS_PER_MULTIPROCESSOR; break;
    default: *value = 1;
    }
    return 0;
}

int cuGetErrorName(int error, const char **text) {
#define NAME(name, number) error == number ? "CUDA_ERROR_" #name :
    *text = ERRORS(NAME) "CUDA_ERROR_UNKNOWN";
    return 0;
}

/* Contexts */

int cuDevicePrimaryCtxRetain(Gpu **context, int device) {
    NEED_DEVICE(device);
    Gpu *gpu = visible[device];
    if (!gpu->users && getenv("DRIVER_EXCLUSIVE")) {
        char path[4096];
        snprintf(path, sizeof path, "%s.%s", getenv("DRIVER_LOG"), gpu->uuid);
        gpu->lock = open(path, O_CREAT | O_WRONLY | O_CLOEXEC, 0600);
        if (lockf(gpu->lock, F_TLOCK, 0)) return close(gpu->lock), DEVICE_UNAVAILABLE;
    }
    if (!gpu->users++) note("context", gpu - gpus);
    *context = gpu;
    return 0;
}
int cuDevicePrimaryCtxRelease(int device) {
    NEED_DEVICE(device);
    if (!visible[device]->users) return INVALID_CONTEXT;
    if (!--visible[device]->users && getenv("DRIVER_EXCLUSIVE")) close(visible[device]->lock);
    return 0;
}
int cuCtxGetCurrent(Gpu **context) { NEED_INIT; *context = CURRENT; return 0; }
int cuCtxPushCurrent(Gpu *context) { NEED_INIT; stack[depth < 64 ? depth++ : depth - 1] = context; return 0; }
int cuCtxPopCurrent(Gpu **context) { NEED_CONTEXT; if (context) *context = CURRENT; depth--; return 0; }
int cuCtxSetCurrent(Gpu *context) { NEED_INIT; depth -= !!depth; return context ? cuCtxPushCurrent(context) : 0; }
int cuCtxGetDevice(int *device) { NEED_CONTEXT; *device = CURRENT->device; return 0; }
int cuCtxGetDevice_v2(int *device, Gpu *context) {
    NEED_INIT;
    return context ? (*device = context->device, 0) : cuCtxGetDevice(device);
}
int cuStreamGetCtx(void *stream, Gpu **context) { NEED_CONTEXT; *context = CURRENT; return 0; }
int cuStreamIsCapturing(void *stream, int *status) { NEED_CONTEXT; *status = 0; return 0; }

/* Memory */

int cuMemGetInfo(size_t *left, size_t *total) { NEED_CONTEXT; *left = *total = 1 << 30; return 0; }
int cuMemAlloc(void **pointer, size_t size) { NEED_CONTEXT; *pointer = calloc(1, size); return 0; }
int cuMemAllocFromPoolAsync(void **pointer, size_t size) { return cuMemAlloc(pointer, size); }
int cuMemcpyHtoD(void *to, void *from, size_t size) { NEED_CONTEXT; memcpy(to, from, size); return 0; }
int cuMemcpyDtoH(void *to, void *from, size_t size) { NEED_CONTEXT; memcpy(to, from, size); return 0; }

/* Kernels */

static int is_tegra(int arch) { return arch == 53 || arch == 62 || arch == 72 || arch == 87; }

/* A cubin runs on the later GPUs of its major version, unless it is built for one alone or either is a Tegra. */
static int runs_on(Library *library, Gpu *gpu) {
    if (library->specific || is_tegra(library->arch) || is_tegra(gpu->arch)) return library->arch == gpu->arch;
    return library->arch / 10 == gpu->arch / 10 && library->arch <= gpu->arch;
}

int cuLibraryLoadData(Library **out, Elf64_Ehdr *image) {
    NEED_INIT;
    if (memcmp(image, ELFMAG, SELFMAG)) return INVALID_IMAGE; /* a real driver would compile PTX, which no test wants */
    size_t size = image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr);
    Library *library = *out = malloc(sizeof *library);
    library->image = memcpy(malloc(size), image, size);
    /* The architecture is in the flags: in the second byte from version 8 of the cubin format on. */
    library->arch = image->e_flags >> (image->e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff;
    char specific[16];
    library->specific = !!memmem(image, size, specific, sprintf(specific, "sm_%da", library->arch));
    note("load", library->arch);
    for (int device = 0; device < count; device++)
        if (runs_on(library, visible[device])) return 0;
    return NO_BINARY_FOR_GPU;
}

static int make_function(Function **out, Library *library, Gpu *context) {
    *out = malloc(sizeof **out);
    **out = (Function){library, context};
    return 0;
}

int cuLibraryGetKernel(Function **kernel, Library *library, const char *name) {
    NEED_INIT;
    Elf64_Ehdr *image = library->image;
    Elf64_Shdr *sections = (Elf64_Shdr *)((char *)image + image->e_shoff);
    const char *names = (char *)image + sections[image->e_shstrndx].sh_offset;
    for (int number = 0; number < image->e_shnum; number++) {
        const char *section = names + sections[number].sh_name;
        if (!strncmp(section, ".text.", 6) && !strcmp(section + 6, name)) return make_function(kernel, library, NULL);
    }
    return NOT_FOUND;
}

/* A library belongs to no context. It is loaded on a GPU when a function of it is first needed there. */
int cuKernelGetFunction(Function **function, Function *kernel) {
    NEED_CONTEXT;
    return runs_on(kernel->library, CURRENT) ? make_function(function, kernel->library, CURRENT) : NO_BINARY_FOR_GPU;
}

int cuOccupancyMaxPotentialBlockSize(int *grid, int *block) { NEED_CONTEXT; *grid = 1; *block = 32; return 0; }

/* Threads are resident in whole warps. Registers and shared memory set no limit here. */
static int resident_blocks(int threads) {
    int blocks = threads > THREADS_PER_BLOCK ? 0 : THREADS_PER_MULTIPROCESSOR / ((threads + 31) / 32 * 32);
    return blocks < BLOCKS_PER_MULTIPROCESSOR ? blocks : BLOCKS_PER_MULTIPROCESSOR;
}
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, Function *function, int threads) {
    NEED_CONTEXT;
    return threads > 0 ? (*blocks = resident_blocks(threads), 0) : INVALID_VALUE;
}

int cuLaunchKernel(Function *function) {
    NEED_CONTEXT;
    if (function->context && function->context != CURRENT) return INVALID_HANDLE;
    if (!runs_on(function->library, CURRENT)) return NO_BINARY_FOR_GPU;
    note("launch", function->library->arch);
    return 0;
}
int cuLaunchCooperativeKernel(Function *function, unsigned x, unsigned y, unsigned z, int width, int height, int deep) {
    NEED_CONTEXT;
    int threads = width * height * deep;
    if (threads <= 0) return INVALID_VALUE;
    if ((uint64_t)x * y * z > resident_blocks(threads) * MULTIPROCESSORS) return COOPERATIVE_LAUNCH_TOO_LARGE;
    note("cooperative", x * y * z);
    return cuLaunchKernel(function);
}
int cuLaunchKernelEx(Launch *launch, Function *function) {
    enum { COOPERATIVE = 2 };
    unsigned *grid = launch->grid, *block = launch->block;
    for (Attribute *each = launch->attributes; each < launch->attributes + launch->count; each++)
        if (each->id == COOPERATIVE && each->value[0])
            return cuLaunchCooperativeKernel(function, grid[0], grid[1], grid[2], block[0], block[1], block[2]);
    return cuLaunchKernel(function);
}

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status) {
#define KNOWN(each) if (!strcmp(name, #each)) *function = each;
    *function = succeed;
    KNOWN(cuInit) KNOWN(cuDriverGetVersion) KNOWN(cuGetErrorName) KNOWN(cuDeviceGetCount) KNOWN(cuDeviceGet)
    KNOWN(cuDeviceGetName) KNOWN(cuDeviceGetUuid) KNOWN(cuDeviceGetAttribute) KNOWN(cuDevicePrimaryCtxRetain)
    KNOWN(cuDevicePrimaryCtxRelease) KNOWN(cuCtxGetCurrent) KNOWN(cuCtxSetCurrent) KNOWN(cuCtxPushCurrent)
    KNOWN(cuCtxPopCurrent) KNOWN(cuCtxGetDevice) KNOWN(cuStreamGetCtx) KNOWN(cuMemGetInfo) KNOWN(cuMemAlloc)
    KNOWN(cuMemcpyHtoD) KNOWN(cuMemcpyDtoH) KNOWN(cuOccupancyMaxPotentialBlockSize) KNOWN(cuLibraryLoadData)
    KNOWN(cuLibraryGetKernel) KNOWN(cuKernelGetFunction) KNOWN(cuLaunchKernel) KNOWN(cuLaunchKernelEx)
    KNOWN(cuStreamIsCapturing) KNOWN(cuMemAllocFromPoolAsync) KNOWN(cuGetExportTable)
    KNOWN(cuOccupancyMaxActiveBlocksPerMultiprocessor) KNOWN(cuLaunchCooperativeKernel)
    if (!strcmp(name, "cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags"))
        *function = cuOccupancyMaxActiveBlocksPerMultiprocessor;
    if (!strcmp(name, "cuCtxGetDevice") && version >= 13000) *function = cuCtxGetDevice_v2;
    if (!strcmp(name, "cuGetErrorString")) *function = cuGetErrorName;
    if (!strcmp(name, "cuGetProcAddress")) *function = cuGetProcAddress_v2;
    if (status) *status = 0;
    return 0;
}

/* The management library, which knows nothing of CUDA_VISIBLE_DEVICES */

int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *number) { *number = installed; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu **gpu) { *gpu = &gpus[index]; return index < installed ? 0 : 2; }
int nvmlDeviceGetUUID(Gpu *gpu, char *uuid, unsigned length) {
    return snprintf(uuid, length, "%s", gpu->uuid) < length ? 0 : 7;
}
int nvmlDeviceGetCudaComputeCapability(Gpu *gpu, int *major, int *minor) {
    *major = gpu->arch / 10;
    *minor = gpu->arch % 10;
    return 0;
}
