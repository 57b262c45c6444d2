/* Misuse of MPI that libraries let pass, on 2 ranks: misuse unsafe|stack|operator. */
#include <mpi.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
static int rank, other;

static void unsafe(void) {
  static int table[6];
  int out[8] = {0}, in[16];
  MPI_Request requests[2];

  MPI_Send(out, 8, MPI_INT, other, 1, WORLD); /* relies-on-buffering */
  MPI_Recv(in, 8, MPI_INT, other, 1, WORLD, MPI_STATUS_IGNORE);

  MPI_Sendrecv(out, 2, MPI_INT, other, 2, in, 1, MPI_DOUBLE, other, 2, WORLD, MPI_STATUS_IGNORE); /* type-mismatch */
  MPI_Sendrecv(out, 2, MPI_INT, other, 3, table, 7, MPI_INT, other, 3, WORLD, MPI_STATUS_IGNORE); /* buffer-too-small */

  MPI_Irecv(in, 8, MPI_INT, other, 4, WORLD, &requests[0]);
  MPI_Irecv(in + 4, 8, MPI_INT, other, 4, WORLD, &requests[1]); /* buffer-overlap */
  for (int i = 0; i < 2; i++) MPI_Send(out, 8, MPI_INT, other, 4, WORLD);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);

  MPI_Issend(out, 8, MPI_INT, other, 5, WORLD, &requests[0]); /* buffer-changed */
  MPI_Recv(in, 8, MPI_INT, other, 5, WORLD, MPI_STATUS_IGNORE);
  MPI_Barrier(WORLD);
  out[0] = 1;
  MPI_Wait(&requests[0], MPI_STATUS_IGNORE);

#ifdef OPEN_MPI /* MPICH objects in MPI_Finalize. */
  if (rank) MPI_Isend(table, 1, MPI_INT, other, 6, WORLD, &requests[0]); /* lost-request, lost-message */
#endif
  MPI_Barrier(WORLD);
}

static void stack(void) {
  int before[16] = {0}, sums[4], after[16] = {0};
  MPI_Allreduce(rank ? before : after, sums, 5, MPI_INT, MPI_SUM, WORLD); /* overrun */
}

static void operator(void) {
  int result;
  MPI_Reduce(&rank, &result, 1, MPI_INT, rank ? MPI_MAX : MPI_SUM, 0, WORLD); /* collective-mismatch */
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  other = 1 - rank;
  if (!strcmp(argv[1], "unsafe")) unsafe();
  if (!strcmp(argv[1], "stack")) stack();
  if (!strcmp(argv[1], "operator")) operator();
  MPI_Finalize();
}
