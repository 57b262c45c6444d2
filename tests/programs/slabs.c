/* A user's program with a bug of its own: it deals out 64 slabs as if every rank count divided 64. */
#include <mpi.h>
#include <stdlib.h>

enum { SLABS = 64 };

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  double *slabs[SLABS] = {0}, sum = 0;
  int share = SLABS / size, first = rank * share, end = rank == size - 1 ? SLABS : first + share;
  for (int i = first; i < first + share; i++) slabs[i] = calloc(1, sizeof(double));
  for (int i = first; i < end; i++) sum += *slabs[i];
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return MPI_Finalize();
}
