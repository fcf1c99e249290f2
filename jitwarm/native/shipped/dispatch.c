/* The fast path of a call. It knows nothing of Numba's types: it notes the traits of the arguments that could decide
 * their types, and remembers what Python chose the last time that the traits were the same.
 *
 * Only NumPy's inline accessors are used, and not its table of functions, so one build serves NumPy 1 and 2.
 */

#define PY_SSIZE_T_CLEAN
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <Python.h>
#include <numpy/ndarraytypes.h>

#include "core.h"

#define MOST_TRAITS 256
#define MOST_CHOICES 256
#define IS_A_DTYPE ((uintptr_t)1 << 31) /* in `detail`: equal dtypes need not be the same object */

typedef struct {
    PyObject *object; /* a class, a dtype or a function */
    uintptr_t detail;
} Trait;

typedef struct {
    int count;
    Trait each[MOST_TRAITS];
} Traits;

/* A choice never changes once it is in the list, so calls read the list without a lock. */
typedef struct Choice {
    struct Choice *next;
    PyObject *entry_point; /* or None */
    int count;
    Trait traits[];
} Choice;

typedef struct {
    PyObject_HEAD
    PyObject *parameters;
    Py_ssize_t default_count;
    int has_star_args;
    Choice *choices;
} Dispatcher;

static PyObject *omitted, *dtype_name;
static PyTypeObject *array_class, *dtype_class;
static PyObject *scalars_with_a_dtype; /* classes such as `np.void`, whose instances differ in type */

/* Traits */

static int note(Traits *traits, void *object, uintptr_t detail) {
    if (traits->count == MOST_TRAITS)
        return 0;
    traits->each[traits->count++] = (Trait){Py_NewRef(object), detail};
    return 1;
}

static int note_dtype(Traits *traits, void *dtype) {
    return note(traits, dtype, IS_A_DTYPE | ((PyArray_Descr *)dtype)->type_num);
}

static enum { FITS_INT64, FITS_UINT64, FITS_NEITHER } size_of_integer(PyObject *value) {
    int is_too_large;
    PyLong_AsLongLongAndOverflow(value, &is_too_large);
    if (!is_too_large)
        return FITS_INT64;
    PyLong_AsUnsignedLongLong(value);
    if (!PyErr_Occurred())
        return FITS_UINT64;
    PyErr_Clear();
    return FITS_NEITHER;
}

static int note_new(Traits *, PyObject *);

/* False if the traits cannot tell this value's type. */
static int note_value(Traits *traits, PyObject *value) {
    PyTypeObject *class = Py_TYPE(value);
    if (class == &PyFloat_Type || class == &PyBool_Type || class == &PyUnicode_Type || value == omitted ||
        value == Py_None)
        return note(traits, class, value == omitted);
    if (PyLong_Check(value))
        return note(traits, class, size_of_integer(value));
    if (PyObject_TypeCheck(value, array_class)) {
        PyArrayObject *array = (PyArrayObject *)value;
        int flags = PyArray_FLAGS(array) & (NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_F_CONTIGUOUS | NPY_ARRAY_WRITEABLE);
        return note(traits, class, PyArray_NDIM(array) << 16 | flags) && note_dtype(traits, PyArray_DESCR(array));
    }
    if (PyTuple_Check(value)) {
        int is_noted = note(traits, class, PyTuple_GET_SIZE(value));
        for (Py_ssize_t n = 0; is_noted && n < PyTuple_GET_SIZE(value); n++)
            is_noted = note_value(traits, PyTuple_GET_ITEM(value, n));
        return is_noted;
    }
    if (PyList_Check(value))
        return PyList_GET_SIZE(value) && note(traits, class, 0) && note_new(traits, PySequence_GetItem(value, 0));
    if (PyObject_TypeCheck(value, dtype_class))
        return note(traits, dtype_class, 0) && note_dtype(traits, value);
    for (Py_ssize_t n = 0; n < PyTuple_GET_SIZE(scalars_with_a_dtype); n++) {
        if (PyObject_TypeCheck(value, (PyTypeObject *)PyTuple_GET_ITEM(scalars_with_a_dtype, n)))
            return note(traits, class, 0) && note_new(traits, PyObject_GetAttr(value, dtype_name));
    }
    return note(traits, class, 0) && (!PyCallable_Check(value) || note(traits, value, 0));
}

/* Takes the result of a call that may have failed. */
static int note_new(Traits *traits, PyObject *value) {
    if (!value) {
        PyErr_Clear();
        return 0;
    }
    int is_noted = note_value(traits, value);
    Py_DECREF(value);
    return is_noted;
}

static int has_traits(const Choice *choice, const Traits *traits) {
    if (choice->count != traits->count)
        return 0;
    for (int n = 0; n < traits->count; n++) {
        Trait known = choice->traits[n], given = traits->each[n];
        if (known.detail != given.detail)
            return 0;
        if (known.object == given.object)
            continue;
        int is_equal = (given.detail & IS_A_DTYPE) ? PyObject_RichCompareBool(known.object, given.object, Py_EQ) : 0;
        if (is_equal < 0)
            PyErr_Clear();
        if (is_equal != 1)
            return 0;
    }
    return 1;
}

/* Choosing */

static void remember(Dispatcher *self, const Traits *traits, PyObject *entry_point) {
    Choice *choice = PyMem_RawMalloc(sizeof(Choice) + traits->count * sizeof(Trait));
    if (!choice)
        return;
    choice->entry_point = Py_NewRef(entry_point), choice->count = traits->count;
    for (int n = 0; n < traits->count; n++)
        choice->traits[n] = (Trait){Py_NewRef(traits->each[n].object), traits->each[n].detail};
    choice->next = __atomic_load_n(&self->choices, __ATOMIC_ACQUIRE);
    while (!__atomic_compare_exchange_n(&self->choices, &choice->next, choice, 0, __ATOMIC_RELEASE, __ATOMIC_ACQUIRE)) {
    }
}

/* The entry point for these arguments, or None. */
static PyObject *choose(Dispatcher *self, PyObject *arguments) {
    Traits traits;
    int is_noted = 1, searched = 0, may_remember;
    PyObject *entry_point = NULL, *answer, *chosen;

    traits.count = 0;
    for (Py_ssize_t n = 0; is_noted && n < PyTuple_GET_SIZE(arguments); n++)
        is_noted = note_value(&traits, PyTuple_GET_ITEM(arguments, n));
    Choice *choice = is_noted ? __atomic_load_n(&self->choices, __ATOMIC_ACQUIRE) : NULL;
    for (; choice && !entry_point; choice = choice->next, searched++) {
        if (has_traits(choice, &traits))
            entry_point = Py_NewRef(choice->entry_point);
    }
    if (!entry_point && (answer = PyObject_CallMethod((PyObject *)self, "_choose", "(O)", arguments))) {
        if (PyArg_ParseTuple(answer, "Op", &chosen, &may_remember)) {
            entry_point = Py_NewRef(chosen);
            if (is_noted && may_remember && searched < MOST_CHOICES)
                remember(self, &traits, entry_point);
        }
        Py_DECREF(answer);
    }
    for (int n = 0; n < traits.count; n++)
        Py_DECREF(traits.each[n].object);
    return entry_point;
}

/* One value for each parameter, by Numba's rules: `omitted` for a default, and one tuple for all of *args. */
static PyObject *fold(Dispatcher *self, PyObject *args, PyObject *kwargs) {
    Py_ssize_t count = PyTuple_GET_SIZE(self->parameters), named = count - self->has_star_args;
    Py_ssize_t given = PyTuple_GET_SIZE(args), keywords = kwargs ? PyDict_GET_SIZE(kwargs) : 0;
    Py_ssize_t required = named - self->default_count, total = given + keywords;

    if (given == count && !keywords && !self->has_star_args)
        return Py_NewRef(args);
    if (total > count && !self->has_star_args)
        return PyErr_Format(PyExc_TypeError, "too many arguments: expected %zd, got %zd", count, total);
    if (total < required) {
        const char *bound = required == count ? "" : "at least ";
        return PyErr_Format(PyExc_TypeError, "not enough arguments: expected %s%zd, got %zd", bound, required, total);
    }
    PyObject *folded = PyTuple_New(count);
    for (Py_ssize_t n = 0; folded && n < count; n++) {
        PyObject *name = PyTuple_GET_ITEM(self->parameters, n), *value = NULL;
        if (n == named)
            value = PyTuple_GetSlice(args, named, given);
        else if (n < given)
            value = Py_NewRef(PyTuple_GET_ITEM(args, n));
        else if (keywords && (value = Py_XNewRef(PyDict_GetItem(kwargs, name))))
            keywords--;
        else if (n >= required)
            value = Py_NewRef(omitted);
        else
            PyErr_Format(PyExc_TypeError, "missing argument '%U'", name);
        if (value)
            PyTuple_SET_ITEM(folded, n, value);
        else
            Py_CLEAR(folded);
    }
    if (folded && keywords) {
        PyErr_SetString(PyExc_TypeError, "some keyword arguments unexpected");
        Py_CLEAR(folded);
    }
    return folded;
}

/* The class */

static int is_set_up(Dispatcher *self) {
    if (!self->parameters)
        PyErr_SetString(PyExc_TypeError, "this function has not been initialised");
    return self->parameters != NULL;
}

static PyObject *dispatcher_call(Dispatcher *self, PyObject *args, PyObject *kwargs) {
    PyObject *folded = is_set_up(self) ? fold(self, args, kwargs) : NULL, *result = NULL;
    PyObject *entry_point = folded ? choose(self, folded) : NULL;
    if (entry_point == Py_None)
        result = PyObject_CallMethod((PyObject *)self, "_miss", "OOO", folded, args, kwargs ? kwargs : Py_None);
    else if (entry_point)
        result = PyObject_Call(entry_point, folded, NULL);
    Py_XDECREF(entry_point);
    Py_XDECREF(folded);
    return result;
}

static PyObject *dispatcher_fold(Dispatcher *self, PyObject *args, PyObject *kwargs) {
    return is_set_up(self) ? fold(self, args, kwargs) : NULL;
}

static int dispatcher_init(Dispatcher *self, PyObject *args, PyObject *kwargs) {
    PyObject *parameters;
    if (!PyArg_ParseTuple(args, "O!np", &PyTuple_Type, &parameters, &self->default_count, &self->has_star_args))
        return -1;
    Py_XSETREF(self->parameters, Py_NewRef(parameters));
    return 0;
}

static void dispatcher_dealloc(Dispatcher *self) {
    for (Choice *choice = self->choices, *next; choice; choice = next) {
        next = choice->next;
        for (int n = 0; n < choice->count; n++)
            Py_DECREF(choice->traits[n].object);
        Py_DECREF(choice->entry_point);
        PyMem_RawFree(choice);
    }
    Py_XDECREF(self->parameters);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef dispatcher_methods[] = {
    {"fold", (PyCFunction)(void (*)(void))dispatcher_fold, METH_VARARGS | METH_KEYWORDS,
     "One value for each parameter."},
    {NULL},
};

static PyTypeObject dispatcher_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "core.Dispatcher",
    .tp_doc = "Dispatcher(parameters, default_count, has_star_args). A subclass has `_choose` and `_miss`.",
    .tp_basicsize = sizeof(Dispatcher),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = PyType_GenericNew,
    .tp_init = (initproc)dispatcher_init,
    .tp_dealloc = (destructor)dispatcher_dealloc,
    .tp_call = (ternaryfunc)dispatcher_call,
    .tp_methods = dispatcher_methods,
};

int add_dispatcher(PyObject *module) {
    PyObject *numpy = PyImport_ImportModule("numpy");
    if (!numpy)
        return -1;
#define FROM_NUMPY(name) PyObject_GetAttrString(numpy, name)
    array_class = (PyTypeObject *)FROM_NUMPY("ndarray");
    dtype_class = (PyTypeObject *)FROM_NUMPY("dtype");
    scalars_with_a_dtype = Py_BuildValue("NNNN", FROM_NUMPY("void"), FROM_NUMPY("bytes_"), FROM_NUMPY("datetime64"),
                                         FROM_NUMPY("timedelta64"));
    Py_DECREF(numpy);
    dtype_name = PyUnicode_InternFromString("dtype");
    omitted = PyObject_CallNoArgs((PyObject *)&PyBaseObject_Type);
    if (PyErr_Occurred() || PyModule_AddObjectRef(module, "OMITTED", omitted))
        return -1;
    return PyModule_AddType(module, &dispatcher_class);
}
