// Makes a call from Python if it is like one that `Signature.bind` has accepted, and hands any other to Python.
//
// It has no rules for arrays. It describes them in a key, which must hold all that those rules look at. One library
// serves all programs and all Pythons from 3.11 on, and needs none of their headers. `runtime/gate.py` is the other
// half. Built folders keep their copy, so its name in `gate_library.py` must change with anything that the two share.
typedef long Word;
static_assert(sizeof(Word) == 8);

struct Object {
  Word references;
  Object* type;
};
// Fixed by NumPy's ABI.
struct ElementType : Object {
  Object* scalar_type;
  char kind, letter, byte_order, unused;
  int number;
};
struct Array : Object {
  char* data;
  int rank;
  Word *shape, *strides;
  Object* base;
  ElementType* element_type;
  int flags;
};
struct Method {
  const char* name;
  Object* (*function)(Object* self, Object* const* arguments, Word positional, Object* keywords);
  int flags;
  const char* documentation;
};

extern "C" {
extern Object _Py_NoneStruct, _Py_NotImplementedStruct, *PyExc_Exception;
void Py_IncRef(Object*), Py_DecRef(Object*), PyErr_Clear(), PyEval_RestoreThread(void*), *PyEval_SaveThread();
Object *PyErr_Occurred(), *PyObject_CallNoArgs(Object*), *PyObject_CallFunction(Object*, const char*, ...);
Object *PyObject_CallMethodObjArgs(Object*, Object*, ...), *PyObject_Vectorcall(Object*, Object* const*, Word, Object*);
Object *PyCFunction_NewEx(Method*, Object*, Object*), *PyBytes_FromStringAndSize(const void*, Word);
Object *PyDict_GetItem(Object*, Object*), *PyList_GetItem(Object*, Word), *PyTuple_GetItem(Object*, Word), *PyTuple_New(Word);
int PyErr_ExceptionMatches(Object*), PyType_IsSubtype(Object*, Object*), PyTuple_SetItem(Object*, Word, Object*);
Word PyLong_AsLong(Object*), PyList_Size(Object*), PyTuple_Size(Object*), *PyBytes_AsString(Object*);
double PyFloat_AsDouble(Object*), PyComplex_RealAsDouble(Object*), PyComplex_ImagAsDouble(Object*);
}

// As `ENTRY_apply` reads it.
union Value {
  void* array;
  Word integer;
  double parts[2];
};
// Each kind of number converts to those after it. A `boxed` one is an object whose `item()` is the number.
enum Kind { integer, real, complex, boxed, read_array, written_array };
struct Parameter {
  Word kind, element_size;
};
// `plans` has a list for each key. A plan is a tuple: the bytes of each parameter's lowest and highest value, for each
// result a function that allocates it, and whatever it keeps alive.
struct Gate {
  Object *plans, *positions, *kinds_of_types, *array_type, *item, *check_and_call, *fail, *ctrl_c_raises;
  Word count, result_count, key_size;
  const Parameter* parameters;
  const Word* results;
  struct {
    int (*apply)(void*, const Value*);
    void *plain, *interruptible;
  }* entries;
};
struct Span {
  Word start, end;
  bool meets_another;
};
// The arrays have a place for each parameter, in the program's order.
struct Call {
  const Gate& gate;
  Object** given;
  Value* values;
  Span* spans;
  Word *key, length;
};

// Python's checks will run into an error again, and word it. Ctrl-C stays pending.
static bool has_failed() {
  if (!PyErr_Occurred()) return false;
  if (PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
  return true;
}

static bool put_in_order(Call& call, Object* const* arguments, Word positional, Object* keywords) {
  if (positional > call.gate.count) return false;
  for (Word at = 0; at < call.gate.count; ++at) call.given[at] = at < positional ? arguments[at] : nullptr;
  for (Word at = keywords ? PyTuple_Size(keywords) : 0; at--;) {
    Object* const found = PyDict_GetItem(call.gate.positions, PyTuple_GetItem(keywords, at));
    if (!found) return false;
    const Word position = PyLong_AsLong(found);
    if (position < 0) continue;  // A symbol that the program declares and does not use.
    if (call.given[position]) return false;
    call.given[position] = arguments[positional + at];
  }
  return true;
}

// The key keeps room for two more words for each parameter.
static bool describe_array(Call& call, const Array& array) {
  constexpr int aligned = 0x100, writable = 0x400;
  if (call.length + 1 + 2 * array.rank + 2 * call.gate.count > call.gate.key_size) return false;
  const Word type = Word(array.element_type->number) << 8 | array.element_type->byte_order;
  call.key[call.length++] = type << 32 | array.rank << 16 | (array.flags & (aligned | writable));
  for (int dim = 0; dim < array.rank; ++dim) {
    call.key[call.length++] = array.shape[dim];
    call.key[call.length++] = array.strides[dim];
  }
  return true;
}

static Span span_of(const Array& array, Word element_size) {
  Span span = {Word(array.data), Word(array.data) + element_size, false};
  for (int dim = 0; dim < array.rank; ++dim) {
    if (!array.shape[dim]) return {};
    const Word reach = (array.shape[dim] - 1) * array.strides[dim];
    (reach < 0 ? span.start : span.end) += reach;
  }
  return span;
}

static bool read_number(const Gate& gate, Object* number, Word wanted, Value& value, bool may_be_boxed) {
  Object* const found = PyDict_GetItem(gate.kinds_of_types, number->type);
  if (!found) return false;
  const Word kind = PyLong_AsLong(found);
  if (kind == boxed && may_be_boxed) {
    Object* const inside = PyObject_CallMethodObjArgs(number, gate.item, nullptr);
    const bool is_read = !has_failed() && read_number(gate, inside, wanted, value, false);
    Py_DecRef(inside);
    return is_read;
  }
  if (kind > wanted) return false;
  value.parts[1] = kind == complex ? PyComplex_ImagAsDouble(number) : 0;
  if (kind != integer) value.parts[0] = kind == complex ? PyComplex_RealAsDouble(number) : PyFloat_AsDouble(number);
  else if (wanted == integer) value.integer = PyLong_AsLong(number);
  else value.parts[0] = PyLong_AsLong(number);
  return !has_failed();
}

// Whether arrays with interleaved spans share an element depends only on their layouts and their distances.
static void describe_overlaps(Call& call) {
  const Word count = call.gate.count;
  for (Word at = 0; at < count; ++at)
    for (Word other = 0; call.gate.parameters[at].kind == written_array && other < count; ++other)
      if (call.spans[at].start < call.spans[other].end && call.spans[other].start < call.spans[at].end && other != at)
        call.spans[at].meets_another = call.spans[other].meets_another = true;
  for (Word at = 0, first = 0; at < count; ++at) {
    if (!call.spans[at].meets_another) continue;
    first = first ? first : call.spans[at].start;
    call.key[call.length++] = (call.spans[at].start - first) * count + at;
  }
}

// Returns the key as bytes, or null if there is none.
static Object* describe(Call& call) {
  const Gate& gate = call.gate;
  for (Word at = 0; at < gate.count; ++at) {
    Object* const argument = call.given[at];
    const Parameter& parameter = gate.parameters[at];
    call.spans[at] = {};
    call.key[call.length++] = argument ? Word(argument->type) : 0;
    if (!argument) continue;
    if (parameter.kind < read_array) {
      if (!read_number(gate, argument, parameter.kind, call.values[at], true)) return nullptr;
      if (argument->type == gate.array_type && !describe_array(call, *static_cast<Array*>(argument))) return nullptr;
    } else {
      if (!PyType_IsSubtype(argument->type, gate.array_type)) return nullptr;
      const Array& array = *static_cast<Array*>(argument);
      if (!describe_array(call, array)) return nullptr;
      call.values[at].array = array.data;
      call.spans[at] = span_of(array, parameter.element_size);
    }
  }
  describe_overlaps(call);
  return PyBytes_FromStringAndSize(call.key, call.length * sizeof(Word));
}

// Also fills in the sizes that the caller has left out.
static Object* find_plan(Call& call, Object* key) {
  Object* const plans = PyDict_GetItem(call.gate.plans, key);
  for (Word number = plans ? PyList_Size(plans) : 0; number--;) {
    Object* const plan = PyList_GetItem(plans, number);
    const Word* range = PyBytes_AsString(PyTuple_GetItem(plan, 0));
    Word at = 0;
    for (; at < call.gate.count; ++at, range += 2) {
      if (call.gate.parameters[at].kind != integer) continue;
      if (!call.given[at]) call.values[at].integer = range[0];
      if (call.values[at].integer < range[0] || call.values[at].integer > range[1]) break;
    }
    if (at == call.gate.count) return plan;
  }
  return nullptr;
}

// A tuple, with those that the caller has left out allocated. Null if that fails.
static Object* make_results(Call& call, Object* plan) {
  Object* const results = PyTuple_New(call.gate.result_count);
  for (Word number = 0; results && number < call.gate.result_count; ++number) {
    const Word at = call.gate.results[number];
    Py_IncRef(call.given[at]);
    Object* const result = call.given[at] ? call.given[at] : PyObject_CallNoArgs(PyTuple_GetItem(plan, 1 + number));
    if (!result) return Py_DecRef(results), nullptr;
    PyTuple_SetItem(results, number, result);
    call.values[at].array = static_cast<Array*>(result)->data;
  }
  return results;
}

static Object* owned(Object* object) { return Py_IncRef(object), object; }

static Object* run(const Call& call, Object* results) {
  const Gate& gate = call.gate;
  void* entry = gate.entries->plain;
  if (gate.entries->interruptible != entry) {
    Object* const raises = PyObject_CallNoArgs(gate.ctrl_c_raises);
    if (!raises) return nullptr;
    if (PyLong_AsLong(raises)) entry = gate.entries->interruptible;
    Py_DecRef(raises);
  }
  void* const thread = PyEval_SaveThread();
  const int status = gate.entries->apply(entry, call.values);
  PyEval_RestoreThread(thread);
  if (status) return PyObject_CallFunction(gate.fail, "i", status);
  return owned(gate.result_count > 1 ? results : gate.result_count ? PyTuple_GetItem(results, 0) : &_Py_NoneStruct);
}

// `self` is a tuple of the gate's address and the object that owns it.
static const Gate& gate_of(Object* self) { return *reinterpret_cast<Gate*>(PyLong_AsLong(PyTuple_GetItem(self, 0))); }

// The key, or the call's result, or NotImplemented.
static Object* enter(const Gate& gate, Object* const* arguments, Word positional, Object* keywords, bool wants_key) {
  Object* given[gate.count + 1];
  Value values[gate.count + 1];
  Span spans[gate.count + 1];
  Word words[gate.key_size + 1];
  Call call = {gate, given, values, spans, words, 0};
  Object* const key = put_in_order(call, arguments, positional, keywords) ? describe(call) : nullptr;
  if (key && wants_key) return key;
  Object* const plan = owned(key ? find_plan(call, key) : nullptr);  // Python may drop it while it allocates.
  Object* const results = plan ? make_results(call, plan) : nullptr;
  Py_DecRef(key), Py_DecRef(plan);
  if (!results) return has_failed() && PyErr_Occurred() ? nullptr : owned(&_Py_NotImplementedStruct);
  Object* const answer = run(call, results);
  Py_DecRef(results);
  return answer;
}

static Object* key_of(Object* self, Object* const* arguments, Word positional, Object* keywords) {
  return enter(gate_of(self), arguments, positional, keywords, true);
}

static Object* attempt(Object* self, Object* const* arguments, Word positional, Object* keywords) {
  return enter(gate_of(self), arguments, positional, keywords, false);
}

static Object* call(Object* self, Object* const* arguments, Word positional, Object* keywords) {
  Object* const answer = attempt(self, arguments, positional, keywords);
  if (answer != &_Py_NotImplementedStruct) return answer;
  Py_DecRef(answer);
  return PyObject_Vectorcall(gate_of(self).check_and_call, arguments, positional, keywords);
}

constexpr int fast_with_keywords = 0x82;
static Method methods[] = {
    {"call", call, fast_with_keywords}, {"attempt", attempt, fast_with_keywords}, {"key_of", key_of, fast_with_keywords}};

extern "C" Object* sdfg_gate_function(Object* self, int which) { return PyCFunction_NewEx(methods + which, self, nullptr); }
