/* Stands for a user's program: ring [ROUNDS [BYTES [QUIET_SECONDS]]].
 * Passes a message round a ring and sums the ranks; rank 0 may first compute in silence. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void compute(double seconds) {
  volatile double x = 1;
  for (time_t start = time(NULL); difftime(time(NULL), start) < seconds;)
    for (int i = 0; i < 1000000; i++) x = x * 0.999 + 1;
}

int main(int argc, char **argv) {
  int rank, size, sum = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int rounds = argc > 1 ? atoi(argv[1]) : 20, bytes = argc > 2 ? atoi(argv[2]) : 64;
  char *out = calloc(bytes, 1), *in = calloc(bytes, 1);
  if (argc > 3 && rank == 0) compute(atof(argv[3]));
  for (int round = 0; round < rounds; round++) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(in, bytes, MPI_BYTE, (rank + size - 1) % size, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(out, bytes, MPI_BYTE, (rank + 1) % size, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  }
  if (rank == 0) printf("ranks %d sum %d\n", size, sum);
  return MPI_Finalize();
}
