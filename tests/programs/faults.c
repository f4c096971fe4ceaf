/* Preloaded into one rank, it brings about a FAULT in that rank's send number FAULT_AT. If that is 0, it is
 * in the first write of an array, and if it is -2, in the first start of a thread after 100 sends.
 * The fault is the number of a signal, or 0 for the end of its memory.
 * A rank that lives to the end writes the number of its sends to FAULT_COUNT. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static long sends;

static void reach(long point) {
    if (point != atol(getenv("FAULT_AT"))) return;
    fputs("now comes the fault\n", stderr);
    int signal = atoi(getenv("FAULT"));
    if (signal) {
        kill(getpid(), signal);
        /* Time for the signal to be noticed, before the program can end. */
        usleep(200000);
    } else {
        setrlimit(RLIMIT_AS, &(struct rlimit){0, 0});
    }
}

int MPI_Isend(const void *bytes, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm, MPI_Request *request) {
    int code = PMPI_Isend(bytes, count, type, to, tag, comm, request);
    reach(++sends);
    return code;
}

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) {
    ssize_t written = syscall(SYS_pwrite64, file, bytes, count, offset);
    if (sends > 0) reach(0);
    return written;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    __typeof__(pthread_create) *create = dlsym(RTLD_NEXT, "pthread_create");
    if (sends > 100) reach(-2);
    return create(thread, attributes, run, argument);
}

int MPI_Finalize(void) {
    FILE *file = fopen(getenv("FAULT_COUNT"), "w");
    fprintf(file, "%ld", sends);
    fclose(file);
    return PMPI_Finalize();
}
