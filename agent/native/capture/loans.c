#include "capture/loans.h"

#include "base/system.h"
#include "memory/reach.h"
#include "wire/channel.h"
#include "wire/session.h"

// A region has this many pieces, as docs/format.md defines them. Only the start of a long piece is read:
// a refill changes that too. Digests must stay cheap, so they read less.
enum { PIECES = 64, READ_WITH_VALUES = 64 << 10, READ_WITH_DIGESTS = 128 };
// The agent does not follow one stream's wait for another, so it cannot always tell that a loan has ended.
// These bound the work.
enum { MAX_LOANS = 32, MAX_WAITS = 8 };

typedef struct {
  u64 op, position, stream;
  int device, waits;
  u64 address, size;
  u64 born;  // Of its block, to tell that from a later one at the same address.
  u64 read;  // Of each piece. The level may change while the loan lasts.
  u64 prints[PIECES];
} Loan;

// Where an event was last recorded.
typedef struct {
  u64 event, op, stream;
  int device;
} Mark;

static Buffer loans;     // Oldest first.
static Mark marks[256];  // By hash. One that is lost only makes a loan last longer.

static Mark *mark_for(u64 event) { return &marks[hash_step(0, event) % LENGTH(marks)]; }

// False if the memory is gone.
static bool fingerprint(const Loan *loan, u64 prints[PIECES]) {
  Reach reach;
  if (!reach_of(NULL, loan->address, &reach)) return false;
  const Allocation *block = &reach.block->base;
  if (block->born != loan->born || !block->facts.host_address || loan->size > end_of(block) - loan->address)
    return false;
  const char *bytes = (const char *)block->facts.host_address + (loan->address - block->facts.address);
  u64 piece = (loan->size + 8 * PIECES - 1) / (8 * PIECES) * 8, total = 0;
  u64 read = least(piece, loan->read);
  struct iovec ranges[PIECES];
  size_t count = 0;
  for (u64 at = 0; at < loan->size; at += piece, total += ranges[count++].iov_len)
    ranges[count] = (struct iovec){(void *)(bytes + at), least(read, loan->size - at)};
  // Registered memory is the program's own, which may protect or unmap it once it has waited. A block that is
  // older than the recording may be such memory too.
  static Buffer copy;
  bool is_copied = block->facts.kind == MEMORY_REGISTERED || block->older_than_recording;
  copy.size = 0;
  if (is_copied && !gather_safely(buffer_extend(&copy, total), total, ranges, count)) return false;
  memset(prints, 0, PIECES * sizeof *prints);
  for (size_t i = 0; i < count; i++)
    prints[i] =
        hiptrace_digest_chunk(is_copied ? copy.bytes + i * read : ranges[i].iov_base, ranges[i].iov_len).low;
  return true;
}

static void end_loan(size_t index) { buffer_splice(&loans, index * sizeof(Loan), sizeof(Loan), NULL, 0); }

static bool overlaps(const Operand *operand, const Loan *loan) {
  return operand->address < loan->address + loan->size && loan->address < operand->address + operand->size;
}

// A bit for each piece.
static u64 changed_pieces(const Loan *loan, bool *is_gone) {
  u64 prints[PIECES], changed = 0;
  *is_gone = !fingerprint(loan, prints);
  for (int i = 0; i < PIECES && !*is_gone; i++) changed |= (u64)(prints[i] != loan->prints[i]) << i;
  return changed;
}

void loans_inspect(Op *op) {
  bool waits = op_is_host_wait(op) || op->blocking, listed = false;
  bool writes_anywhere = op->edge == EDGE_UNKNOWN || (op->gaps & (GAP_UNDECODED | GAP_POINTER_LIMIT));
  for (size_t i = COUNT(loans, Loan); i--;) {
    Loan *loan = &ITEMS(loans, Loan)[i];
    bool reaches = op->edge == EDGE_HOST_FUNCTION, may_write = writes_anywhere, is_gone;
    FOR_EACH (Operand, operand, op->operands) {
      reaches |= overlaps(operand, loan);
      may_write |= overlaps(operand, loan) && operand->role != ROLE_SOURCE;
    }
    if (!(waits || reaches || may_write)) continue;
    u64 changed = changed_pieces(loan, &is_gone);
    if (changed) {
      buffer_print(&op->detail, "%s[%lu,%lu,%lu]", listed ? "," : ",\"rewritten\":[", loan->op,
                   loan->position, changed);
      listed = true;
    }
    // From here on, a change may be the op's and not the host's.
    if (may_write || changed || is_gone || (waits && ++loan->waits == MAX_WAITS)) end_loan(i);
  }
  if (listed) buffer_add_text(&op->detail, "]");
}

// Under digests, reading managed memory would move its pages under a running kernel.
static bool can_watch(const Op *op, const Operand *operand) {
  const Block *block = operand->block;
  if (!block || !block->base.facts.host_address || block->name || operand->parent >= 0) return false;
  if (op->observation == WAITED) return operand->role != ROLE_SUBJECT;
  return block_is_on_host(block) && operand->role != ROLE_DESTINATION;
}

static void begin_loan(const Op *op, const Operand *operand) {
  Loan loan = {.op = op->number,
               .position = operand - ITEMS(op->operands, Operand),
               .stream = op->stream,
               .device = op->device,
               .address = operand->address,
               .size = operand->size,
               .born = operand->block->base.born,
               .read = channel->capture == CAPTURE_VALUES ? READ_WITH_VALUES : READ_WITH_DIGESTS};
  if (!fingerprint(&loan, loan.prints)) return;
  for (size_t i = COUNT(loans, Loan); i--;) {
    const Loan *older = &ITEMS(loans, Loan)[i];
    if (older->address == loan.address && older->size == loan.size && older->stream == loan.stream)
      end_loan(i);
  }
  if (COUNT(loans, Loan) == MAX_LOANS) end_loan(0);
  *APPEND(loans, Loan) = loan;
}

// The last op of a stream that a wait has seen end. Its `op` is 0 if that is not known.
static Mark awaited_by(const Op *op) {
  if (op->edge == EDGE_EVENT_WAIT) {
    Mark mark = *mark_for(op->event);
    return mark.event == op->event && mark.op < op->number ? mark : (Mark){0};
  }
  return (Mark){.op = op_is_host_wait(op) ? op->number : 0, .stream = op->stream, .device = op->device};
}

void loans_update(const Op *op) {
  if (op->generation != session_generation) return;
  if (op->edge == EDGE_EVENT_RECORD)
    *mark_for(op->event) = (Mark){op->event, op->number, op->stream, op->device};
  Mark awaited = awaited_by(op);
  for (size_t i = COUNT(loans, Loan); i--;) {
    const Loan *loan = &ITEMS(loans, Loan)[i];
    bool in_stream = op->edge == EDGE_DEVICE_WAIT || loan->stream == awaited.stream;
    if (in_stream && loan->op < awaited.op && loan->device == awaited.device) end_loan(i);
  }
  if (op->observation == UNOBSERVED || op->blocking || (op->gaps & ~GAP_SIZE_LIMIT)) return;
  if (op->kernel && op->kernel->never_wait) return;  // A collective talks to its library through such memory.
  FOR_EACH (Operand, operand, op->operands)
    if (can_watch(op, operand)) begin_loan(op, operand);
}

void loans_reset(void) {
  buffer_free(&loans);
  memset(marks, 0, sizeof marks);
}
