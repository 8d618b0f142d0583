/* Initialises each of the MPI libraries that its arguments name, as Python modules would. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
        if (!library) return 2;
        int (*init)(int *, char ***) = dlsym(library, "MPI_Init");
        printf("%d\n", init(NULL, NULL));
    }
    return 0;
}
