// The operands of copies and memsets.
#include "code/kernels.h"
#include "ops/operands.h"

// A call that fails may ask for any size, such as a negative one. Runs with absurd sizes are refused.
static const u64 MAX_OPERAND_BYTES = 1ULL << 48;

// The fields of one side, in the order of COPY_SIDE_FIELDS.
typedef struct {
  u64 pointer, symbol, array, host, type, x, y, z, pitch, rows;
} SideFields;

static bool resolve_side(const Call *call, const u64 *first_field, Rows *rows, int device, u64 *address) {
  SideFields side;
  memcpy(&side, first_field, sizeof side);
  const Fields *f = &call->field;
  // In the driver's structures a type picks the pointer, and the other members may hold garbage.
  bool typed = f->array_type != 0;
  if (typed ? side.type == f->array_type : side.array != 0) return false;
  *address = typed && side.type == f->host_type ? side.host : side.pointer;
  if (side.symbol) {
    const Allocation *symbol = kernel_host_symbol(call->runtime, side.symbol, device, NULL);
    if (!symbol) return false;
    *address = symbol->facts.address;
  }
  rows->pitch = side.pitch ? side.pitch : rows->width;
  rows->slice = rows->pitch * (side.rows ? side.rows : rows->height);
  *address += side.x + side.y * rows->pitch + side.z * rows->slice;
  return true;
}

bool transfer_of(const Call *call, OpKind kind, int device, Transfer *transfer) {
  const Fields *f = &call->field;
  Rows shape = {.width = f->width * most(f->element, 1), .height = f->height, .depth = f->depth};
  *transfer = (Transfer){.dst_rows = shape, .src_rows = shape};
  return resolve_side(call, &f->dst, &transfer->dst_rows, device, &transfer->dst) &&
         (kind == OP_MEMSET || resolve_side(call, &f->src, &transfer->src_rows, device, &transfer->src));
}

static u64 dense_size(const Rows *rows) { return rows->width * rows->height * rows->depth; }

static u64 span_of(const Rows *rows) {
  return (rows->depth - 1) * rows->slice + (rows->height - 1) * rows->pitch + rows->width;
}

static void add_side(Op *op, const Call *call, Role role, u64 address, Rows rows) {
  bool is_dst = role == ROLE_DESTINATION;
  u64 span = span_of(&rows);
  Reach reach = {0};
  if (memory_reach(op->runtime, address, &reach) && (reach.size < span || reach.abandoned))
    reach.allocation = reach.block;
  bool fits = !reach.block || span <= end_of(reach.block) - address;
  reach.size = least(reach.block ? span : dense_size(&rows), MAX_OPERAND_BYTES);
  Operand *operand = operands_add(op, is_dst ? "dst" : "src", role, address, &reach);
  // After a call that blocks, the host may at once change what the device would look at later.
  operand->read_by_host =
      !reach.block || (op->kind == OP_COPY && call->field.blocking && reach.block->facts.host_address &&
                       reach.block->facts.kind != MEMORY_MANAGED);
  if (!reach.block) {
    operand->rows = rows;
    rows.pitch = rows.width;
    rows.slice = rows.width * rows.height;
  }
  if (is_dst && reach.size != dense_size(&rows) && !operand->read_by_host) operand->wanted[BEFORE] = true;
  if (is_dst && !reach.block && !call->field.blocking) operand->written_late = true;
  if (!fits) {
    operand->wanted[BEFORE] = operand->wanted[AFTER] = false;
    op->gaps |= GAP_UNREADABLE;
  }
  if (rows.height > 1 || rows.depth > 1) {
    op_add_detail(op, is_dst ? "dst_pitch" : "src_pitch", rows.pitch);
    op_add_detail(op, is_dst ? "dst_slice" : "src_slice", rows.slice);
  }
}

void operands_of_transfer(Op *op, const Call *call) {
  Transfer transfer;
  if (!transfer_of(call, op->kind, op->device, &transfer)) {
    op->gaps |= GAP_UNDECODED;
    return;
  }
  const Rows *shape = &transfer.dst_rows;
  op_add_detail(op, "size", dense_size(shape));
  if (op->kind == OP_MEMSET) {
    u64 element = most(call->field.element, 1);
    op_add_detail(op, "value", element < 8 ? call->field.value % (1ULL << 8 * element) : call->field.value);
    op_add_detail(op, "element", element);
  }
  if (!dense_size(shape)) return;
  if (shape->height > 1 || shape->depth > 1) {
    op_add_detail(op, "width", shape->width);
    op_add_detail(op, "height", shape->height);
    op_add_detail(op, "depth", shape->depth);
  }
  add_side(op, call, ROLE_DESTINATION, transfer.dst, transfer.dst_rows);
  if (op->kind == OP_COPY) add_side(op, call, ROLE_SOURCE, transfer.src, transfer.src_rows);
}
