// A launch usually runs without the GIL, and taking it could deadlock. But a thread's own frames
// stand still while it is in here, so they are read directly. Nothing is written, not even a reference count.
#include "code/interpreter.h"

#include <dlfcn.h>

#include "wire/pack.h"

// Byte offsets in the structures of CPython 3.<minor>.
typedef struct {
  u64 minor;
  int thread_frame, through;  // `through` is -1 unless a _PyCFrame lies between.
  int code, previous, instruction;
  int owner;  // Tells the interpreter's own shim frames. -1 in a release that has none.
  int ascii_text, latin_text;
} Offsets;

static const Offsets known_offsets[] = {
    {11, 56, 8, 32, 48, 56, -1, 48, 72},
    {12, 56, 0, 0, 8, 56, 70, 40, 56},
    {13, 72, -1, 0, 8, 56, 70, 40, 56},
    {14, 72, -1, 0, 8, 56, 74, 40, 56},
};
enum { OBJECT_TYPE = 8, TYPE_BASIC_SIZE = 32, CODE_FILE = 112, CODE_NAME = 120 };
enum { TEXT_LENGTH = 16, TEXT_STATE = 32, FIRST_SHIM_OWNER = 3 };

static struct {
  const Offsets *offsets;
  const char *(*thread_state)(void);
  int (*line_of)(const void *code, int offset);
  const char *code_type, *text_type;
} python;

static const char *pointer_at(const char *base, int offset) { return (const char *)word_at(base + offset); }

void interpreter_find(void) {
  const unsigned long *version = dlsym(RTLD_DEFAULT, "Py_Version");
  if (version && !LOAD(python.offsets)) {
    python.thread_state = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    python.line_of = dlsym(RTLD_DEFAULT, "PyCode_Addr2Line");
    python.code_type = dlsym(RTLD_DEFAULT, "PyCode_Type");
    python.text_type = dlsym(RTLD_DEFAULT, "PyUnicode_Type");
    // Free-threaded builds lay objects out otherwise, and fail this check.
    bool usual =
        python.code_type && pointer_at(python.code_type, OBJECT_TYPE) == dlsym(RTLD_DEFAULT, "PyType_Type");
    for (size_t i = 0; usual && python.thread_state && python.line_of && i < LENGTH(known_offsets); i++)
      if (*version >> 16 == (0x300 | known_offsets[i].minor)) STORE(python.offsets, &known_offsets[i]);
  }
  dlerror();
}

size_t interpreter_frames(PythonFrame *frames, size_t capacity) {
  const Offsets *offsets = LOAD(python.offsets);
  const char *thread = offsets ? python.thread_state() : NULL;
  const char *frame = thread ? pointer_at(thread, offsets->thread_frame) : NULL;
  if (frame && offsets->through >= 0) frame = pointer_at(frame, offsets->through);
  size_t count = 0;
  for (; frame && count < capacity; frame = pointer_at(frame, offsets->previous)) {
    if (offsets->owner >= 0 && frame[offsets->owner] >= FIRST_SHIM_OWNER) continue;
    const char *code = (const char *)(word_at(frame + offsets->code) & ~7ULL);
    if (!code || pointer_at(code, OBJECT_TYPE) != python.code_type) break;
    const char *bytecode = code + word_at(python.code_type + TYPE_BASIC_SIZE);
    frames[count++] =
        (PythonFrame){code, pointer_at(code, CODE_FILE), pointer_at(frame, offsets->instruction) - bytecode};
  }
  return count;
}

// As the width of a character, then the characters.
static void pack_python_text(Buffer *out, const char *text) {
  unsigned state = pointer_at(text, OBJECT_TYPE) == python.text_type ? text[TEXT_STATE] : 0;
  unsigned width = state >> 2 & 7, compact = state >> 5 & 1, ascii = state >> 6 & 1;
  pack_int(out, width);
  const char *characters = text + (ascii ? python.offsets->ascii_text : python.offsets->latin_text);
  pack_blob(out, characters, compact ? width * least(word_at(text + TEXT_LENGTH), 2048) : 0);
}

void interpreter_pack(Buffer *out, const PythonFrame *frames, size_t count) {
  pack_array(out, count);
  for (const PythonFrame *frame = frames; frame < frames + count; frame++) {
    pack_array(out, 5);
    pack_python_text(out, frame->file);
    pack_python_text(out, pointer_at(frame->code, CODE_NAME));
    pack_int(out, python.line_of(frame->code, (int)frame->offset));
  }
}
