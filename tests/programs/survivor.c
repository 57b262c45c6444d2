/* Takes segmentation faults on purpose, as garbage collectors do, and goes on.
 * With an argument, its handler gives up at the last fault and exits with status 0. */
#include <mpi.h>
#include <setjmp.h>
#include <signal.h>
#include <unistd.h>

static sigjmp_buf back;
static volatile int gives_up;

static void handle(int signal) {
  if (gives_up) _exit(0);
  siglongjmp(back, signal);
}

int main(int argc, char **argv) {
  int *volatile nowhere = NULL;
  MPI_Init(&argc, &argv);
  MPI_Finalize();
  signal(SIGSEGV, handle);
  for (volatile int round = 0; round < 100; round++) {
    gives_up = argc > 1 && round == 99;
    if (!sigsetjmp(back, 1)) *nowhere = 1;
  }
  return 0;
}
