/* Writes past the end of a block. The allocator notices later, in free. */
#include <mpi.h>
#include <stdlib.h>

enum { CELLS = 3125 };

static void fill(volatile double *cells, int count) {
  for (int at = 0; at < count; at++) cells[at] = -1;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  double *cells = malloc(CELLS * sizeof *cells);
  MPI_Barrier(MPI_COMM_WORLD);
  fill(cells, CELLS + 2);
  free(cells);
  return MPI_Finalize();
}
