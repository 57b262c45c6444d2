/* The MPI calls that faults can strike, one row each. */
#include "shim.h"

static size_t size(int count, MPI_Datatype type) {
  int each = 0;
  if (count > 0 && type != MPI_DATATYPE_NULL) PMPI_Type_size(type, &each);
  return (size_t)count * (size_t)each;
}

/* After the parameters and arguments: the communicator, peer, bytes and buffers of `struct call`. */
#define WRAP(name, parameters, arguments, ...)                                                     \
  int MPI_##name parameters {                                                                      \
    struct call call = {"MPI_" #name, __VA_ARGS__};                                                \
    consult_rules(&call, BEFORE);                                                                  \
    int status = call.skipped ? MPI_SUCCESS : PMPI_##name arguments;                               \
    consult_rules(&call, AFTER);                                                                   \
    return status;                                                                                 \
  }

#define OUT const void *s, int n, MPI_Datatype t
#define IN void *r, int m, MPI_Datatype u
#define SENT call.send, n, t
#define PART (s == MPI_IN_PLACE ? size(m, u) : size(n, t))
#define NOTHING MPI_COMM_NULL, -1, 0, NULL, NULL

WRAP(Send, (OUT, int to, int tag, MPI_Comm c), (SENT, to, tag, c), c, to, size(n, t), s, NULL)
WRAP(Isend, (OUT, int to, int tag, MPI_Comm c, MPI_Request *q), (SENT, to, tag, c, q), c, to, size(n, t), s, NULL)
WRAP(File_write_at_all, (MPI_File f, MPI_Offset at, OUT, MPI_Status *z), (f, at, SENT, z), MPI_COMM_NULL, -1, size(n, t), s, NULL)
WRAP(Recv, (IN, int from, int tag, MPI_Comm c, MPI_Status *z), (r, m, u, from, tag, c, z), c, from, size(m, u), NULL, r)
WRAP(Irecv, (IN, int from, int tag, MPI_Comm c, MPI_Request *q), (r, m, u, from, tag, c, q), c, from, size(m, u), NULL, NULL)
WRAP(Sendrecv, (OUT, int to, int tag, IN, int from, int tag2, MPI_Comm c, MPI_Status *z),
     (SENT, to, tag, r, m, u, from, tag2, c, z), c, to, size(n, t), s, r)
WRAP(Wait, (MPI_Request *q, MPI_Status *z), (q, z), NOTHING)
WRAP(Waitall, (int n, MPI_Request q[], MPI_Status z[]), (n, q, z), NOTHING)
WRAP(Barrier, (MPI_Comm c), (c), c, -1, 0, NULL, NULL)
WRAP(Bcast, (IN, int root, MPI_Comm c), (r, m, u, root, c), c, root, size(m, u), NULL, r)
WRAP(Reduce, (const void *s, IN, MPI_Op op, int root, MPI_Comm c), (call.send, r, m, u, op, root, c), c, root, size(m, u), s, r)
WRAP(Allreduce, (const void *s, IN, MPI_Op op, MPI_Comm c), (call.send, r, m, u, op, c), c, -1, size(m, u), s, r)
WRAP(Scan, (const void *s, IN, MPI_Op op, MPI_Comm c), (call.send, r, m, u, op, c), c, -1, size(m, u), s, r)
WRAP(Exscan, (const void *s, IN, MPI_Op op, MPI_Comm c), (call.send, r, m, u, op, c), c, -1, size(m, u), s, r)
WRAP(Gather, (OUT, IN, int root, MPI_Comm c), (SENT, r, m, u, root, c), c, root, PART, s, r)
WRAP(Scatter, (OUT, IN, int root, MPI_Comm c), (SENT, r, m, u, root, c), c, root, r == MPI_IN_PLACE ? size(n, t) : size(m, u), s, r)
WRAP(Allgather, (OUT, IN, MPI_Comm c), (SENT, r, m, u, c), c, -1, PART, s, r)
WRAP(Alltoall, (OUT, IN, MPI_Comm c), (SENT, r, m, u, c), c, -1, PART, s, r)

#if MPI_VERSION >= 4
/* Current PETSc makes its reductions through this. */
int MPI_Allreduce_c(const void *s, void *r, MPI_Count m, MPI_Datatype u, MPI_Op op, MPI_Comm c) {
  return MPI_Allreduce(s, r, (int)m, u, op, c);
}
#endif

int MPI_Finalize(void) {
  struct call call = {"MPI_Finalize", NOTHING};
  consult_rules(&call, BEFORE);
  return PMPI_Finalize();
}
