/* The last rank dies in the way that the argument names. A comment marks each line to blame. */
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static inline __attribute__((always_inline)) void store(volatile int *place) {
  *place = 1; /* inlined */
}

static volatile long deepest = -1;

static void *recurse(void *depth) {
  volatile char frame[256] = {0};
  if ((long)depth != deepest) recurse((char *)depth + 1);
  return (char *)depth + frame[0];
}

static void fill_shared_memory(const char *path) {
  size_t size = 1 << 20;
  int file = open(path, O_RDWR | O_CREAT, 0600);
  if (ftruncate(file, size)) return;
  memset(mmap(NULL, size, PROT_WRITE, MAP_SHARED, file, 0), 1, size); /* mapped */
}

int main(int argc, char **argv) {
  int rank, size, *volatile nowhere = NULL;
  pthread_t thread;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const char *way = rank == size - 1 ? argv[1] : "";
  if (!strcmp(way, "inlined")) store(nowhere);
  if (!strcmp(way, "thread") && !pthread_create(&thread, NULL, recurse, NULL)) pthread_join(thread, NULL);
  if (!strcmp(way, "mapped")) fill_shared_memory(argv[2]);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
}
