/* Large messages from and into memory that is given back and comes again at the same address, which
 * a cache of registrations must notice. With the argument `cached`, and linked with -rdynamic, it
 * also checks that buffers which stay are not registered again. Two ranks. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>

#include "api.h"

/* MPI_Alloc_mem keeps up to 16 MiB for later. */
enum { LENGTH = 1 << 20, BEYOND_SPARE = 17 << 20, ROUNDS = 4 };

static int registrations;

static void *of_verbs(const char *name) {
    return dlsym(dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD), name);
}

void *ibv_reg_mr(void *domain, void *start, size_t length, int access) {
    void *(*real)(void *, void *, size_t, int) = of_verbs("ibv_reg_mr");
    registrations += length >= LENGTH / 2;
    return real(domain, start, length, access);
}

void *ibv_reg_mr_iova2(void *domain, void *start, size_t length, uint64_t at, unsigned access) {
    void *(*real)(void *, void *, size_t, uint64_t, unsigned) = of_verbs("ibv_reg_mr_iova2");
    registrations += length >= LENGTH / 2;
    return real(domain, start, length, at, access);
}

/* Rank 0 sends the buffer to rank 1, and gets another back. */
static void exchange(char *buffer) {
    static char value;
    for (int sender = 0; sender < 2; sender++) {
        value++;
        memset(buffer, rank == sender ? value : 0, LENGTH);
        if (rank == sender) OK(MPI_Send(buffer, LENGTH, MPI_BYTE, right, 0, WORLD));
        else OK(MPI_Recv(buffer, LENGTH, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK(buffer[0] == value && memcmp(buffer, buffer + 1, LENGTH - 1) == 0);
    }
}

static char *map(char *at) {
    char *buffer = mmap(at, LENGTH, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(buffer != MAP_FAILED);
    return buffer;
}

int main(int argc, char **argv) {
    mallopt(M_MMAP_THRESHOLD, LENGTH / 2);
    begin(MPI_THREAD_SINGLE);
    char *mapped = map(NULL), *block;
    exchange(mapped);
    int first = registrations;
    for (int round = 0; round < ROUNDS; round++) exchange(mapped);
    if (argc > 1 && strcmp(argv[1], "cached") == 0) CHECK(first > 0 && registrations == first);

    for (int round = 0; round < ROUNDS; round++) {
        CHECK(munmap(mapped, LENGTH) == 0);
        exchange(mapped = map(mapped));
        exchange(block = malloc(LENGTH));
        free(block);
        OK(MPI_Alloc_mem(BEYOND_SPARE, MPI_INFO_NULL, &block));
        exchange(block);
        OK(MPI_Free_mem(block));
    }
    return end();
}
