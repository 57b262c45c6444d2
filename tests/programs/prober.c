/* Two harmless ways to take a fatal signal: a probe for an instruction, left by a jump that keeps
 * the signal blocked, and a fault in a thread that then ends, as in a Java runtime. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

static sigjmp_buf back;

static void handle(int signal) { siglongjmp(back, signal); }

static void *probe(void *unused) {
  if (!sigsetjmp(back, 0)) raise(SIGILL);
  return unused;
}

int main(int argc, char **argv) {
  pthread_t thread;
  signal(SIGILL, handle);
  if (argc > 1) return pthread_create(&thread, 0, probe, 0) || pthread_join(thread, 0);
  probe(0);
}
