/* Times each kind of request or object with few and with many of them alive, for `cargo xtask many`.
 * Two ranks. It fails if the time for each one grows by more than a factor of three. */
#include "api.h"

enum { FEW = 1000, MANY = 100000, TRIALS = 3 };

static MPI_Request requests[2 * MANY];
static int in[MANY], out[MANY], numbers[2 * MANY];
static MPI_File file;

static void exchange(int n) {
    for (int i = 0; i < n; i++) MPI_Irecv(&in[i], 1, MPI_INT, left, 0, WORLD, &requests[i]);
    for (int i = 0; i < n; i++) MPI_Isend(&out[i], 1, MPI_INT, right, 0, WORLD, &requests[n + i]);
}

static void waitany(int n) {
    exchange(n);
    for (int i = 0; i < 2 * n; i++) MPI_Waitany(2 * n, requests, numbers, MPI_STATUS_IGNORE);
}

static void waitsome(int n) {
    exchange(n);
    for (int ended = 0, count; ended < 2 * n; ended += count)
        MPI_Waitsome(2 * n, requests, &count, numbers, MPI_STATUSES_IGNORE);
}

static void iallreduce(int n) {
    for (int i = 0; i < n; i++) MPI_Iallreduce(&out[i], &in[i], 1, MPI_INT, MPI_SUM, WORLD, &requests[i]);
    MPI_Waitall(n, requests, MPI_STATUSES_IGNORE);
}

static void iwrite(int n) {
    for (int i = 0; i < n; i++) MPI_File_iwrite_at(file, 8 * i + 4 * rank, &out[i], 1, MPI_INT, &requests[i]);
    MPI_Waitall(n, requests, MPI_STATUSES_IGNORE);
}

static void iwrite_all(int n) {
    for (int i = 0; i < n; i++) MPI_File_iwrite_at_all(file, 8 * i + 4 * rank, &out[i], 1, MPI_INT, &requests[i]);
    MPI_Waitall(n, requests, MPI_STATUSES_IGNORE);
}

static void cancel_receives(int n) {
    for (int i = 0; i < n; i++) MPI_Irecv(&in[i], 1, MPI_INT, left, i, WORLD, &requests[i]);
    for (int i = n - 1; i >= 0; i--) MPI_Cancel(&requests[i]);
    MPI_Waitall(n, requests, MPI_STATUSES_IGNORE);
}

static void cancel_sends(int n) {
    for (int i = 0; i < n; i++) MPI_Issend(&out[i], 1, MPI_INT, right, i, WORLD, &requests[i]);
    for (int i = n - 1; i >= 0; i--) MPI_Cancel(&requests[i]);
    MPI_Waitall(n, requests, MPI_STATUSES_IGNORE);
}

static void attributes(int n) {
    for (int i = 0; i < n; i++) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &numbers[i], NULL);
        MPI_Comm_set_attr(WORLD, numbers[i], NULL);
    }
    for (int i = 0; i < n; i++) MPI_Comm_delete_attr(WORLD, numbers[i]), MPI_Comm_free_keyval(&numbers[i]);
}

static void info_keys(int n) {
    MPI_Info info;
    char key[MPI_MAX_INFO_KEY];
    MPI_Info_create(&info);
    for (int i = 0; i < n; i++) sprintf(key, "%d", i), MPI_Info_set(info, key, "value");
    for (int i = 0; i < n; i++) MPI_Info_get_nthkey(info, 0, key), MPI_Info_delete(info, key);
    MPI_Info_free(&info);
}

/* The least of a few trials, in nanoseconds for each. */
static double time_of(void (*work)(int), int n) {
    double least = 1e99;
    for (int trial = 0; trial < TRIALS; trial++) {
        MPI_Barrier(WORLD);
        double start = MPI_Wtime();
        work(n);
        MPI_Barrier(WORLD);
        double each = (MPI_Wtime() - start) * 1e9 / n;
        if (each < least) least = each;
    }
    return least;
}

int main(void) {
#define KIND(work) {#work, work}
    static const struct { const char *name; void (*work)(int); } kinds[] = {
        KIND(waitany),         KIND(waitsome),     KIND(iallreduce), KIND(iwrite),    KIND(iwrite_all),
        KIND(cancel_receives), KIND(cancel_sends), KIND(attributes), KIND(info_keys),
    };
    int grows = 0;
    begin(MPI_THREAD_SINGLE);
    OK(MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL));
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL));
    OK(MPI_File_open(WORLD, "growth.data", MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
    if (rank == 0) printf("%-16s%10d%10d  (ns for each)\n", "of", FEW, MANY);
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        double few = time_of(kinds[i].work, FEW), many = time_of(kinds[i].work, MANY);
        if (rank == 0) printf("%-16s%10.0f%10.0f\n", kinds[i].name, few, many), grows |= many > 3 * few;
    }
    OK(MPI_File_close(&file));
    OK(MPI_Finalize());
    return grows;
}
