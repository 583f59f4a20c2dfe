// Two ranks give device buffers to Open MPI. With `bad`, they do not wait for the kernel that uses them.
#include "common.h"

// What mpi.h would declare. A handle is the address of an object in the library.
extern "C" {
extern struct Object ompi_mpi_comm_world, ompi_mpi_int, ompi_mpi_op_sum;
extern Object ompi_mpi_datatype_null, ompi_mpi_errors_return;
int MPI_Comm_dup(Object *, Object **);
int MPI_Comm_set_errhandler(Object *, Object *);
int MPI_Init(int *, char ***);
int MPI_Finalize();
int MPI_Comm_rank(Object *, int *);
int MPI_Send(const void *, int, Object *, int, int, Object *);
int MPI_Isend(const void *, int, Object *, int, int, Object *, Object **);
int MPI_Wait(Object **, void *);
int MPI_Recv(void *, int, Object *, int, int, Object *, void *);
int MPI_Sendrecv(const void *, int, Object *, int, int, void *, int, Object *, int, int, Object *, void *);
int MPI_Allreduce(const void *, void *, int, Object *, Object *, Object *);
int MPI_Bcast(void *, int, Object *, int, Object *);
int MPI_Reduce(const void *, void *, int, Object *, Object *, int, Object *);
}

namespace {

Object *const kWorld = &ompi_mpi_comm_world, *const kInt = &ompi_mpi_int, *const kSum = &ompi_mpi_op_sum;
constexpr int kProcNull = -2;
int rank;

void write_data() {
  produce<<<1, kCount, 0, first>>>(data, 1);
  if (!bad) HIP(hipStreamSynchronize(first));
}

void read_data() {
  consume<<<1, kCount, 0, first>>>(result, data);
  if (!bad) HIP(hipStreamSynchronize(first));
}

// MPI's default error handler aborts, so no status needs a check.
void send_to(int peer, const int *buffer) { MPI_Send(buffer, kCount, kInt, peer, 0, kWorld); }
void receive_from(int peer) { MPI_Recv(data, kCount, kInt, peer, 0, kWorld, nullptr); }

// The error is the program's to handle. A question about that type would raise it where it is fatal.
void send_of_no_type() {
  Object *lenient;
  MPI_Comm_dup(kWorld, &lenient);
  MPI_Comm_set_errhandler(lenient, &ompi_mpi_errors_return);
  EXPECT(MPI_Send(data, kCount, &ompi_mpi_datatype_null, 1 - rank, 0, lenient));
}

// Nothing but MPI writes the buffer.
void receive_into_fresh_memory() {
  int *landing = fresh<int>(kCount);
  MPI_Sendrecv(data, kCount, kInt, 1 - rank, 0, landing, kCount, kInt, 1 - rank, 0, kWorld, nullptr);
  download(landing, kCount);
}

void send() {
  if (rank) return receive_from(0);
  write_data();
  send_to(1, data);
}

void isend() {
  if (rank) return receive_from(0);
  Object *request;
  write_data();
  MPI_Isend(data, kCount, kInt, 1, 0, kWorld, &request);
  MPI_Wait(&request, nullptr);
}

void recv() {
  if (rank) return send_to(0, sequence(kCount, 1).data());
  read_data();
  receive_from(1);
}

void sendrecv() {
  write_data();
  MPI_Sendrecv(data, kCount, kInt, 1 - rank, 0, result, kCount, kInt, 1 - rank, 0, kWorld, nullptr);
}

void allreduce() {
  write_data();
  MPI_Allreduce(data, result, kCount, kInt, kSum, kWorld);
}

// The root's buffer is read, and the other rank's is written.
void bcast() {
  rank ? read_data() : write_data();
  MPI_Bcast(data, kCount, kInt, 0, kWorld);
}

void reduce() {
  write_data();
  MPI_Reduce(data, result, kCount, kInt, kSum, 0, kWorld);
}

// The rest never wait, and need not.
void send_to_nobody() {
  produce<<<1, kCount, 0, first>>>(data, 1);
  send_to(kProcNull, data);
}

void send_beside_a_writer() {
  if (rank) return receive_from(0);
  int *whole = zeros<int>(2 * kCount);
  produce<<<1, kCount, 0, first>>>(whole + kCount, 1);
  send_to(1, whole);
}

void bcast_beside_a_reader() {
  if (!rank) consume<<<1, kCount, 0, first>>>(result, data);
  MPI_Bcast(data, kCount, kInt, 0, kWorld);
}

// Only the root's receive buffer counts.
void reduce_beside_a_writer() {
  if (rank) produce<<<1, kCount, 0, first>>>(result, 1);
  MPI_Reduce(data, result, kCount, kInt, kSum, 0, kWorld);
}

}  // namespace

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(kWorld, &rank);
  run_scenarios(argv, {{"send", send},
                       {"send_of_no_type", send_of_no_type},
                       {"receive_into_fresh_memory", receive_into_fresh_memory},
                       {"isend", isend},
                       {"recv", recv},
                       {"sendrecv", sendrecv},
                       {"allreduce", allreduce},
                       {"bcast", bcast},
                       {"reduce", reduce},
                       {"send_to_nobody", send_to_nobody},
                       {"send_beside_a_writer", send_beside_a_writer},
                       {"bcast_beside_a_reader", bcast_beside_a_reader},
                       {"reduce_beside_a_writer", reduce_beside_a_writer}});
  return MPI_Finalize();
}
