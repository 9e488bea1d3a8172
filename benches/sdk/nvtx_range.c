// Prints the nanoseconds that one empty NVTX range takes on the calling thread: first with a plain
// string, then with a registered one. Each is the least of several rounds of leaves under a root.
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 11, RANGES = 10000 };

static nvtxDomainHandle_t domain;
static nvtxEventAttributes_t leaf = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};

static void plain(void) {
  nvtxRangePushA("attention");
  nvtxRangePop();
}

static void registered(void) {
  nvtxDomainRangePushEx(domain, &leaf);
  nvtxDomainRangePop(domain);
}

static double thread_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

static double least_ns(void (*range)(void)) {
  double least = 1e9;
  for (int round = 0; round < ROUNDS; round++) {
    double start = thread_ns();
    for (int at = 0; at < RANGES; at++) range();
    double each = (thread_ns() - start) / RANGES;
    if (each < least) least = each;
    // The tool's own threads catch up, so that no round is cheap because its ranges are dropped.
    usleep(20000);
  }
  return least;
}

int main(void) {
  domain = nvtxDomainCreateA("model");
  leaf.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  leaf.message.registered = nvtxDomainRegisterStringA(domain, "attention");
  nvtxRangePushA("root");
  double plain_ns = least_ns(plain);
  printf("ns %.1f %.1f\n", plain_ns, least_ns(registered));
  nvtxRangePop();
}
