/* A registration cache that misses unmaps: it goes on sending what the old pages held. */
#define _GNU_SOURCE
#include "shim.h"
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* The latest send buffer, with what it held. */
static struct {
  const char *address;
  size_t bytes;
  void *pages;
  int unmapped;
} cached;

int munmap(void *start, size_t length) {
  if ((const char *)start <= cached.address && cached.address < (const char *)start + length) cached.unmapped = 1;
  int (*next)(void *, size_t) = dlsym(RTLD_NEXT, "munmap");
  return next(start, length);
}

/* Old copies are never freed, as a send from them may outlast the call. */
FAULT(stale_cache, BEFORE) {
  if (!call->bytes || !call->send || call->send == MPI_IN_PLACE) return;
  if (cached.unmapped && cached.address == call->send && cached.bytes == call->bytes) {
    call->send = cached.pages;
    return;
  }
  void *pages = cached.unmapped ? malloc(call->bytes) : realloc(cached.pages, call->bytes);
  cached.pages = memcpy(pages, call->send, call->bytes);
  cached.address = call->send;
  cached.bytes = call->bytes;
  cached.unmapped = 0;
}
