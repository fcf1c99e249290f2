/* The extension module `core`: the dispatcher, the thread pool, and stand-ins for those of Numba's C helpers that would
 * import Numba.
 */

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "core.h"

static PyObject *load_constant, *build_exception, *numba_stand_in; /* see `set_handlers` */
static PyObject *constants_by_address, *calls_by_ufunc;
static _Thread_local int keeps_errors;

/* What compiled code calls */

static PyObject *unpickle(const char *data, int size, const char *sha1) {
    PyObject *address = PyLong_FromVoidPtr((void *)data);
    if (!address)
        return NULL;
    PyObject *value = PyDict_GetItemWithError(constants_by_address, address);
    if (!value) {
        /* A ufunc's loop goes on after an element has raised, so an error may be set already. */
        PyObject *class, *error, *traceback;
        PyErr_Fetch(&class, &error, &traceback);
        PyObject *loaded = PyObject_CallFunction(load_constant, "y#", sha1, (Py_ssize_t)20);
        value = loaded ? PyDict_SetDefault(constants_by_address, address, loaded) : NULL;
        Py_XDECREF(loaded);
        if (value)
            PyErr_Restore(class, error, traceback);
    }
    Py_DECREF(address);
    return Py_XNewRef(value);
}

static PyObject *exception_with_arguments(PyObject *pickled, PyObject *arguments) {
    PyErr_Clear(); /* as above; the new error replaces it */
    return PyObject_CallFunctionObjArgs(build_exception, pickled, arguments, NULL);
}

/* Code that takes a list or a set imports `numba`, to compare the types of the items with `numba.typeof`. */
static PyObject *import_module(const char *name) {
    return strcmp(name, "numba") ? PyImport_ImportModule(name) : Py_NewRef(numba_stand_in);
}

/* A `cfunc` prints its exception and returns. Called from Python, it has to raise instead. */
static void write_unraisable(PyObject *source) {
    if (!keeps_errors)
        PyErr_WriteUnraisable(source);
}

static PyObject *call_intercepted(PyObject *ufunc, PyObject *const *args, size_t count, PyObject *keywords) {
    return PyObject_Vectorcall(PyDict_GetItem(calls_by_ufunc, ufunc), args, count, keywords);
}

/* What Python calls */

static PyObject *set_handlers(PyObject *module, PyObject *args) {
    if (!PyArg_ParseTuple(args, "OOO", &load_constant, &build_exception, &numba_stand_in))
        return NULL;
    Py_INCREF(args); /* they last as long as the code that uses them */
    Py_RETURN_NONE;
}

static PyObject *call_keeping_errors(PyObject *module, PyObject *args) {
    PyObject *function, *arguments;
    if (!PyArg_ParseTuple(args, "OO!", &function, &PyTuple_Type, &arguments))
        return NULL;
    keeps_errors++;
    PyObject *result = PyObject_Call(function, arguments, NULL);
    keeps_errors--;
    return result;
}

static PyObject *intercept_calls(PyObject *module, PyObject *args) {
    PyObject *ufunc, *call;
    if (!PyArg_ParseTuple(args, "OO", &ufunc, &call) || PyDict_SetItem(calls_by_ufunc, ufunc, call))
        return NULL;
    if (!PyVectorcall_Function(ufunc))
        return PyErr_Format(PyExc_TypeError, "this NumPy's ufuncs do not use the vectorcall protocol");
    *(vectorcallfunc *)((char *)ufunc + Py_TYPE(ufunc)->tp_vectorcall_offset) = call_intercepted;
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"set_handlers", set_handlers, METH_VARARGS, "set_handlers(load_constant, build_exception, numba_stand_in)"},
    {"call_keeping_errors", call_keeping_errors, METH_VARARGS, "call_keeping_errors(function, arguments)"},
    {"intercept_calls", intercept_calls, METH_VARARGS, "intercept_calls(ufunc, call): its methods stay NumPy's."},
    {NULL},
};

static const struct {
    const char *name;
    void *address;
} c_helpers[] = {
#define HELPER(name) {#name, name}
    HELPER(unpickle),      HELPER(exception_with_arguments),
    HELPER(import_module), HELPER(write_unraisable),
    HELPER(start_threads), HELPER(set_thread_count),
    HELPER(thread_count),  HELPER(thread_count_within_build),
    HELPER(thread_id),     HELPER(parallel_for),
};

static int add_helpers(PyObject *module) {
    PyObject *table = PyDict_New();
    int status = PyModule_AddObjectRef(module, "c_helpers", table);
    for (size_t n = 0; !status && n < sizeof c_helpers / sizeof *c_helpers; n++) {
        PyObject *address = PyLong_FromVoidPtr(c_helpers[n].address);
        status = address ? PyDict_SetItemString(table, c_helpers[n].name, address) : -1;
        Py_XDECREF(address);
    }
    Py_XDECREF(table);
    return status;
}

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "core", .m_size = -1, .m_methods = functions};

PyMODINIT_FUNC PyInit_core(void) {
    PyObject *module = PyModule_Create(&definition);
    if (!module || !(constants_by_address = PyDict_New()) || !(calls_by_ufunc = PyDict_New()) ||
        add_dispatcher(module) || add_helpers(module) ||
        PyModule_AddIntConstant(module, "CPU_LEVEL", highest_cpu_level())) {
        Py_XDECREF(module);
        return NULL;
    }
#ifdef Py_GIL_DISABLED
    PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
