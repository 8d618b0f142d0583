/* Packs and unpacks short blocks at small strides, which end at a page that is not mapped. */
#define _GNU_SOURCE
#include <sys/mman.h>
#include <unistd.h>

#include "api.h"

enum { MOST_BLOCKS = 50, LONGEST = 16 };

static void pack_and_unpack(unsigned char *limit, int count, int length, int stride) {
    unsigned char packed[MOST_BLOCKS * LONGEST + 1];
    int span = (count - 1) * stride + length, bytes = count * length, position = 0;
    unsigned char *start = limit - span;
    MPI_Datatype type;
    OK(MPI_Type_vector(count, length, stride, MPI_BYTE, &type));
    OK(MPI_Type_commit(&type));
    for (int i = 0; i < span; i++) start[i] = i % 251 + 1;
    memset(packed, 0, sizeof packed);
    OK(MPI_Pack(start, 1, type, packed, bytes, &position, WORLD));
    for (int i = 0; i < bytes; i++) CHECK(packed[i] == start[i / length * stride + i % length]);
    CHECK(packed[bytes] == 0);

    memset(start, 0, span);
    position = 0;
    OK(MPI_Unpack(packed, bytes, &position, start, 1, type, WORLD));
    for (int i = 0; i < span; i++) CHECK(start[i] == (i % stride < length ? i % 251 + 1 : 0));
    OK(MPI_Type_free(&type));
}

int main(void) {
    long page = sysconf(_SC_PAGESIZE);
    unsigned char *pages =
        mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    begin(MPI_THREAD_SINGLE);
    CHECK(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    for (int length = 1; length <= LONGEST; length *= 2)
        for (int stride = 2 * length; stride <= 5 * length; stride += length)
            for (int count = 1; count <= MOST_BLOCKS; count++)
                pack_and_unpack(pages + page, count, length, stride);
    return end();
}
