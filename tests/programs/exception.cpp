// The standard library throws on rank 2 and above.
#include <mpi.h>

#include <vector>

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int status = std::vector<int>(2).at(rank); /* thrown */
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return status;
}
