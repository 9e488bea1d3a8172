// Ends in the way that its argument names.
#define _GNU_SOURCE
#include <fcntl.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_t main_thread;

static void *outlive_main(void *unused) {
  pthread_join(main_thread, NULL);
  // A process that was ended too early would lack this range.
  usleep(100000);
  nvtxRangePushA("worker");
  nvtxRangePop();
  return NULL;
}

static void say_so(void) { puts("the exit hooks ran"); }

int main(int count, char **arguments) {
  char *next[] = {"true", NULL};
  nvtxRangePushA("main");
  nvtxRangePop();
  if (!strcmp(arguments[1], "quick_exit")) quick_exit(0);
  if (!strcmp(arguments[1], "execvpe")) execvpe("true", next, environ);
  if (!strcmp(arguments[1], "fexecve")) fexecve(open("/bin/true", O_RDONLY), next, environ);
  if (!strcmp(arguments[1], "pthread_exit")) {
    pthread_t worker;
    atexit(say_so);
    main_thread = pthread_self();
    pthread_create(&worker, NULL, outlive_main, NULL);
    pthread_exit(NULL);
  }
  return 1;
}
