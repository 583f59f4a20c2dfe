#include "ops/transfers.h"

#include "code/variables.h"
#include "memory/reach.h"
#include "ops/operands.h"

// A call that is about to fail may ask for any size, such as a negative one. A run that held such a size
// would be refused as damaged.
static const u64 MAX_OPERAND_BYTES = 1ULL << 48;

// The fields of one endpoint, in the order of ENDPOINT_FIELDS.
typedef struct {
  u64 pointer, symbol, array, host, type, x, y, z, pitch, rows;
} EndpointFields;

static bool resolve_endpoint(Runtime *runtime, const Fields *f, const u64 *first_field, Shape *shape,
                             int device, u64 *address) {
  EndpointFields endpoint;
  memcpy(&endpoint, first_field, sizeof endpoint);
  // In the driver's structures a type picks the pointer, and the other members may hold garbage.
  bool typed = f->array_type != 0;
  if (typed ? endpoint.type == f->array_type : endpoint.array != 0) return false;
  *address = typed && endpoint.type == f->host_type ? endpoint.host : endpoint.pointer;
  if (endpoint.symbol) {
    const Block *symbol = variable_block(runtime, endpoint.symbol, device, NULL);
    if (!symbol) return false;
    *address = symbol->base.facts.address;
  }
  shape->pitch = endpoint.pitch ? endpoint.pitch : shape->width;
  shape->slice = shape->pitch * (endpoint.rows ? endpoint.rows : shape->height);
  *address += endpoint.x + endpoint.y * shape->pitch + endpoint.z * shape->slice;
  return true;
}

bool transfer_of(Runtime *runtime, const Fields *f, OpKind kind, int device, Transfer *transfer) {
  Shape shape = {.width = f->width * most(f->element, 1), .height = f->height, .depth = f->depth};
  *transfer = (Transfer){.dst_shape = shape, .src_shape = shape};
  return resolve_endpoint(runtime, f, &f->dst, &transfer->dst_shape, device, &transfer->dst) &&
         (kind == OP_MEMSET ||
          resolve_endpoint(runtime, f, &f->src, &transfer->src_shape, device, &transfer->src));
}

static u64 dense_size(const Shape *shape) { return shape->width * shape->height * shape->depth; }

static u64 span_of(const Shape *shape) {
  return (shape->depth - 1) * shape->slice + (shape->height - 1) * shape->pitch + shape->width;
}

static void add_endpoint(Op *op, const Call *call, Role role, u64 address, Shape shape) {
  bool is_dst = role == ROLE_DESTINATION;
  u64 span = span_of(&shape);
  Reach reach = {0};
  if (reach_of(op->runtime, address, &reach) && (reach.size < span || reach.abandoned))
    reach.allocation = &reach.block->base;
  bool fits = !reach.block || span <= end_of(&reach.block->base) - address;
  reach.size = least(reach.block ? span : dense_size(&shape), MAX_OPERAND_BYTES);
  Operand *operand = operands_add(op, is_dst ? "dst" : "src", role, address, &reach);
  // Once a blocking copy returns, the program may change its pinned memory before a queued digest runs.
  operand->read_by_host =
      !reach.block || (op->kind == OP_COPY && call->field.blocking && block_is_on_host(reach.block));
  if (!reach.block) {
    operand->shape = shape;
    shape.pitch = shape.width;
    shape.slice = shape.width * shape.height;
  }
  // The padding between rows is not written, so what was there before matters too.
  if (is_dst && reach.size != dense_size(&shape) && !operand->read_by_host) operand->wanted[BEFORE] = true;
  if (is_dst && !reach.block && !call->field.blocking) operand->written_late = true;
  if (!fits) {
    operand->wanted[BEFORE] = operand->wanted[AFTER] = false;
    op->gaps |= GAP_UNREADABLE;
  }
  if (shape.height > 1 || shape.depth > 1) {
    op_add_detail(op, is_dst ? "dst_pitch" : "src_pitch", shape.pitch);
    op_add_detail(op, is_dst ? "dst_slice" : "src_slice", shape.slice);
  }
}

void operands_of_transfer(Op *op, const Call *call) {
  Transfer transfer;
  if (!transfer_of(call->runtime, &call->field, op->kind, op->device, &transfer)) {
    op->gaps |= GAP_UNDECODED;
    return;
  }
  const Shape *shape = &transfer.dst_shape;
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
  add_endpoint(op, call, ROLE_DESTINATION, transfer.dst, transfer.dst_shape);
  if (op->kind == OP_COPY) add_endpoint(op, call, ROLE_SOURCE, transfer.src, transfer.src_shape);
}
