/* The basic faults: ways to die, to wait and to be wrong. */
#include "shim.h"
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

FAULT(segv, BEFORE) {
  volatile int *volatile nowhere = NULL;
  *nowhere = 1;
}

FAULT(null_call, BEFORE) {
  void (*volatile nowhere)(void) = NULL;
  nowhere();
}

FAULT(abort, BEFORE) { abort(); }

FAULT(mpi_abort, BEFORE) { PMPI_Abort(MPI_COMM_WORLD, (int)number(rule, "code", 1)); }

/* As the library reports a failure of its own: through the communicator's error handler. */
FAULT(mpi_error, BEFORE) { PMPI_Comm_call_errhandler(call->comm, MPI_ERR_OTHER); }

/* The call returns at once, having done nothing. */
FAULT(skip, BEFORE) { call->skipped = 1; }

FAULT(exit, BEFORE) { _exit((int)number(rule, "code", 1)); }

FAULT(kill, BEFORE) { raise((int)number(rule, "signal", SIGKILL)); }

FAULT(hang, BEFORE) {
  for (;;) pause();
}

/* A hang at full speed, as in a polling loop. */
FAULT(spin, BEFORE) {
  for (;;) {}
}

/* A stall with times=1; otherwise a slow call. */
FAULT(sleep, BEFORE) {
  double seconds = number(rule, "seconds", 1);
  struct timespec left = {(time_t)seconds, (long)((seconds - (time_t)seconds) * 1e9)};
  while (nanosleep(&left, &left)) {}
}

/* Runs the shell command in the variable that command= names, such as one that panics a host. */
FAULT(run, BEFORE) {
  if (system(getenv(text(rule, "command", "FAULT_COMMAND"))) == -1) abort();
}

static void flip(unsigned char *data, size_t bytes, const struct rule *rule) {
  size_t bit = (size_t)number(rule, "bit", 0) % (8 * bytes);
  data[bit / 8] ^= 1 << bit % 8;
}

/* Sends a copy with bit= flipped. The copy is never freed, as the send may outlast the call. */
FAULT(flip_sent, BEFORE) {
  if (!call->bytes || !call->send || call->send == MPI_IN_PLACE) return;
  unsigned char *copy = memcpy(malloc(call->bytes), call->send, call->bytes);
  flip(copy, call->bytes, rule);
  call->send = copy;
}

/* Flips bit= of what a blocking call received. */
FAULT(flip_received, AFTER) {
  if (call->bytes && call->receive && call->receive != MPI_IN_PLACE) flip(call->receive, call->bytes, rule);
}
