/* A registration cache that misses unmaps: it goes on sending what the old pages held. */
#include "shim.h"
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The latest send buffer, with what it held. Its first page is pinned, as a registered one is. */
static struct {
  const char *address;
  size_t bytes;
  void *pages;
} cached;

static void *page_of(const char *address) { return (void *)((uintptr_t)address & -(uintptr_t)getpagesize()); }

/* New pages are not pinned. A hook on munmap would not do, since MPI libraries overwrite it with their own. */
static int was_unmapped(void) { return !(msync(page_of(cached.address), 1, MS_INVALIDATE) && errno == EBUSY); }

/* Old copies are never freed, as a send from them may outlast the call. */
FAULT(stale_cache, BEFORE) {
  if (!call->bytes || !call->send || call->send == MPI_IN_PLACE) return;
  int unmapped = was_unmapped();
  if (unmapped && cached.address == call->send && cached.bytes == call->bytes) {
    call->send = cached.pages;
    return;
  }
  munlock(page_of(cached.address), 1);
  if (mlock(page_of(call->send), 1)) abort();
  void *pages = unmapped ? malloc(call->bytes) : realloc(cached.pages, call->bytes);
  cached.pages = memcpy(pages, call->send, call->bytes);
  cached.address = call->send;
  cached.bytes = call->bytes;
}
