#include "capture/loans.h"

#include "memory/reach.h"
#include "wire/channel.h"
#include "wire/session.h"

// A region has this many pieces, as docs/format.md defines them. Only the start of a long piece is read:
// a refill changes that too. Digests must stay cheap, so they read less.
enum { PIECES = 64, READ_WITH_VALUES = 64 << 10, READ_WITH_DIGESTS = 128 };
// The agent does not follow events, so it cannot always tell that a loan has ended. These bound the work.
enum { MAX_LOANS = 32, MAX_WAITS = 8 };

typedef struct {
  u64 op, position, stream;
  int device, waits;
  u64 address, size;
  u64 born;  // Of its block, to tell that from a later one at the same address.
  u64 prints[PIECES];
} Loan;

static Buffer loans;  // Oldest first.

// False if the memory is gone.
static bool fingerprint(const Loan *loan, u64 prints[PIECES]) {
  Reach reach;
  if (!reach_of(NULL, loan->address, &reach)) return false;
  const Allocation *block = &reach.block->base;
  if (block->born != loan->born || !block->facts.host_address || loan->size > end_of(block) - loan->address)
    return false;
  const char *bytes = (const char *)block->facts.host_address + (loan->address - block->facts.address);
  u64 piece = (loan->size + 8 * PIECES - 1) / (8 * PIECES) * 8;
  u64 read = least(piece, channel->capture == CAPTURE_VALUES ? READ_WITH_VALUES : READ_WITH_DIGESTS);
  for (u64 i = 0, at = 0; i < PIECES; i++, at += piece)
    prints[i] = at < loan->size ? hiptrace_digest_chunk(bytes + at, least(read, loan->size - at)).low : 0;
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
               .born = operand->block->base.born};
  if (!fingerprint(&loan, loan.prints)) return;
  if (COUNT(loans, Loan) == MAX_LOANS) end_loan(0);
  *APPEND(loans, Loan) = loan;
}

void loans_update(const Op *op) {
  if (op->generation != session_generation) return;
  for (size_t i = COUNT(loans, Loan); i--;) {
    const Loan *loan = &ITEMS(loans, Loan)[i];
    bool awaited =
        op->edge == EDGE_DEVICE_WAIT || (op->edge == EDGE_STREAM_WAIT && op->stream == loan->stream);
    if (awaited && loan->op < op->number && loan->device == op->device) end_loan(i);
  }
  if (op->observation == UNOBSERVED || op->blocking || (op->gaps & ~GAP_SIZE_LIMIT)) return;
  if (op->kernel && op->kernel->never_wait) return;  // A collective talks to its library through such memory.
  FOR_EACH (Operand, operand, op->operands)
    if (can_watch(op, operand)) begin_loan(op, operand);
}

void loans_reset(void) { buffer_free(&loans); }
