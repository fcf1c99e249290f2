/* What the C files of the runtime give each other. `core.c` makes one extension module of them. */

#include <stddef.h>
#include <stdint.h>

/* cpu.c */
int highest_cpu_level(void);

/* threads.c */
void start_threads(int count, int count_at_build);
void set_thread_count(int count);
intptr_t thread_count(void);
intptr_t thread_count_within_build(void);
intptr_t thread_id(void);
void parallel_for(void *loop, char **arrays, size_t *dimensions, size_t *steps, void *data, size_t inner_dimensions,
                  size_t array_count, int threads);

/* dispatch.c */
#ifdef Py_PYTHON_H
int add_dispatcher(PyObject *module);
#endif
