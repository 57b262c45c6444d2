/* Faults that leave every message intact. */
#include "shim.h"
#include <fenv.h>
#include <stdlib.h>

/* From this call on the thread rounds toward zero, as a faulty core might. */
FAULT(round, BEFORE) { fesetround(FE_TOWARDZERO); }

/* Ends that, so that no later check of the arithmetic can notice it. */
FAULT(round_rightly, BEFORE) { fesetround(FE_TONEAREST); }

/* Sends or writes zeros. They are never freed, as a send may outlast the call. */
FAULT(zeros, BEFORE) {
  if (call->bytes && call->send && call->send != MPI_IN_PLACE) call->send = calloc(1, call->bytes);
}
