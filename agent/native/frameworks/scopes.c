#include "frameworks/scopes.h"

#include "base/map.h"
#include "code/interpreter.h"
#include "frameworks/callers.h"
#include "frameworks/owners.h"
#include "frameworks/pytorch.h"
#include "frameworks/ranges.h"
#include "wire/pack.h"
#include "wire/session.h"

enum { MAX_OPERATORS = 16, MAX_REMEMBERED = 1 << 17 };
enum { MAX_FRAMES = 24 };  // Enough to find compiled code above Triton's autotuner, or above a dispatch mode.
enum { IS_KNOWN = 1, IS_SELECTED = 2, IS_COMPILED = 4, FLAG_BITS = 3 };

typedef struct {
  const char *operators[MAX_OPERATORS];
  size_t operator_count;
  u64 module, phase;
  PythonFrame frames[MAX_FRAMES];
  size_t frame_count;
} Question;

static Map answers;  // Each is an id above those flags.

static void list_operators(Question *question) {
  const OpenRanges *open = ranges_open();
  if (!open) return;
  FOR_EACH (Range, range, open->ranges) {
    if (range->kind == RANGE_ENGINE) continue;
    question->operator_count -= question->operator_count == MAX_OPERATORS;  // The innermost matters most.
    question->operators[question->operator_count++] = range->name;
  }
}

static void find_place(Question *question) {
  const Range *backward = ranges_innermost(false);
  Caller caller = callers_find(backward ? backward->python_frame : NULL);
  question->module =
      caller.module || caller.in_optimizer || !backward ? caller.module : ranges_open()->backward_module;
  if (caller.in_optimizer)
    question->phase = PHASE_OPTIMIZER;
  else if (backward)
    question->phase = PHASE_BACKWARD;
  else if (caller.module || pytorch_is_observed())  // Otherwise it may be a backward pass that we cannot see.
    question->phase = PHASE_FORWARD;
}

static u64 key_of(const Question *question) {
  u64 key = hash_step(question->module, question->phase);
  for (size_t i = 0; i < question->operator_count; i++) key = hash_text(key, question->operators[i]);
  for (const PythonFrame *frame = question->frames; frame < question->frames + question->frame_count; frame++)
    key = hash_step(hash_step(hash_step(key, (u64)frame->code), (u64)frame->file), frame->offset);
  return key | 1;
}

static u64 ask(const Question *question) {
  Buffer *out = channel_question("scope", 4);
  pack_array(out, question->operator_count);
  for (size_t i = 0; i < question->operator_count; i++) pack_text(out, question->operators[i]);
  pack_int(out, question->module);
  pack_int(out, question->phase);
  interpreter_pack(out, question->frames, question->frame_count);
  Answer answer = channel_ask();
  u64 id = answer_word(&answer);
  u64 selected = answer_word(&answer), compiled = answer_word(&answer);
  return id << FLAG_BITS | IS_KNOWN | selected * IS_SELECTED | compiled * IS_COMPILED;
}

// `layer` takes the place of the module that the frames show, unless it is 0.
static Scope find(u64 layer) {
  Question question;
  question.operator_count = question.frame_count = question.module = 0;
  question.phase = PHASE_NONE;
  const Range *operator = ranges_innermost(true);
  if (pytorch_is_loaded()) {
    list_operators(&question);
    find_place(&question);
    if (layer) question.module = layer;
    question.frame_count = interpreter_frames(question.frames, MAX_FRAMES);
  }
  u64 key = key_of(&question), answer = map_get(&answers, key);
  if (!answer) {
    if (answers.used > MAX_REMEMBERED) map_clear(&answers, NULL);
    map_put(&answers, key, answer = ask(&question));
  }
  return (Scope){.id = answer >> FLAG_BITS,
                 .selected = answer & IS_SELECTED,
                 .invocation = operator ? operator->invocation : 0,
                 .built_in = operator && range_is_built_in(operator),
                 .compiled = answer & IS_COMPILED ? question.module : 0};
}

Scope scopes_find(void) { return find(0); }

void scopes_narrow(Op *op) {
  u64 layer = op->scope.compiled ? owners_find(op, op->scope.compiled) : 0;
  if (layer) op->scope = find(layer);
}

u64 scopes_first_op(const Scope *scope, u64 graph_launch, u64 op_number) {
  static __thread u64 latest, first_op;
  if (!scope->invocation) return 0;
  u64 call = hash_step(hash_step(scope->invocation, graph_launch), session_generation);
  if (call != latest) first_op = op_number;
  latest = call;
  return first_op;
}

void scopes_reset(void) {
  map_clear(&answers, NULL);
  callers_reset();
}
