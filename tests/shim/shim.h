/* The fault shim: preloaded over the MPI library, it plants faults that the program knows nothing of.
 *
 *   FAULT="segv call=MPI_Waitall count=10,11 rank=7 after=40; sleep seconds=3 call=MPI_Gather bytes=6001.."
 *
 * Each rule names a fault and the conditions that must all hold for it to strike:
 *
 *   call=NAME,...     the MPI call (calls.c has the table)
 *   host=NAME,...     this rank's host
 *   count=LIST        the size of MPI_COMM_WORLD; a LIST is like 1,4..6,9..
 *   group=LIST        the size of the call's communicator
 *   rank=LIST         this rank, in MPI_COMM_WORLD
 *   peer=LIST         the destination, source or root
 *   bytes=LIST        the size of the message, or of one rank's part
 *   previous=NAME,... the call in that table which this rank made before, and previous_bytes=LIST its size
 *   if=NAME[=TEXT]    the variable is set, and contains TEXT
 *   unless=NAME[=TEXT]
 *   chance=P          this process is affected with probability P; add rank= for a rate per run
 *   after=N           the first N matching calls go free
 *   times=N           strike at most N times
 *
 * Any other key=value is a parameter of the fault. To add a fault, put a FAULT() in any .c file here.
 */
#pragma once
#include <mpi.h>
#include <stddef.h>

struct call {
  const char *name;
  MPI_Comm comm;    /* MPI_COMM_NULL where the call has none */
  int peer;         /* negative where the call has none */
  size_t bytes;
  const void *send; /* a fault that runs BEFORE may point this at other data */
  void *receive;
  int skipped;      /* set by a fault that runs BEFORE: the library is not called */
};

struct rule;
enum moment { BEFORE, AFTER };
typedef void fault_fn(struct call *call, const struct rule *rule);

void define_fault(const char *name, enum moment moment, fault_fn *strike);
/* The value of `key` in the rule, or `otherwise`. */
const char *text(const struct rule *rule, const char *key, const char *otherwise);
double number(const struct rule *rule, const char *key, double otherwise);
/* Strikes with every rule that matches. */
void consult_rules(struct call *call, enum moment moment);

#define FAULT(name, moment)                                                                        \
  static fault_fn fault_##name;                                                                    \
  __attribute__((constructor)) static void define_##name(void) {                                   \
    define_fault(#name, moment, fault_##name);                                                     \
  }                                                                                                \
  static void fault_##name(__attribute__((unused)) struct call *call,                              \
                           __attribute__((unused)) const struct rule *rule)
