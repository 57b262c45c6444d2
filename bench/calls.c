/* Nanoseconds a call, in a loop of Irecv, Isend, Waitall and Allreduce between neighbours: the best of many batches. */
#include <mpi.h>
#include <stdio.h>

enum { BATCHES = 400, TURNS = 1000, CALLS = 4 };

int main(int argc, char **argv) {
  int rank, size;
  double out = 1, in, sum, best = 1e9;
  MPI_Request requests[2];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  for (int batch = 0; batch < BATCHES; batch++) {
    double start = MPI_Wtime();
    for (int turn = 0; turn < TURNS; turn++) {
      MPI_Irecv(&in, 1, MPI_DOUBLE, (rank + size - 1) % size, 0, MPI_COMM_WORLD, &requests[0]);
      MPI_Isend(&out, 1, MPI_DOUBLE, (rank + 1) % size, 0, MPI_COMM_WORLD, &requests[1]);
      MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
      MPI_Allreduce(&in, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    double seconds = MPI_Wtime() - start;
    if (seconds < best) best = seconds;
  }
  if (!rank) printf("best %.1f\n", 1e9 * best / (TURNS * CALLS));
  MPI_Finalize();
}
