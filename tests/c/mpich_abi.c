/* What only the MPICH ABI has, and the places where its numbers hide inside other values. */
#include "api.h"

static void removed(void) {
    int lengths[] = {1, 2, 1};
    MPI_Aint places[] = {-8, 0, 40}, lower, upper, extent, address;
    MPI_Datatype types[] = {MPI_LB, MPI_INT, MPI_UB}, type;
    MPI_Errhandler handler;
    char name[MPI_MAX_OBJECT_NAME];
    OK(MPI_Type_get_name(MPI_UB, name, &(int){0}));
    CHECK(strcmp(name, "MPI_UB") == 0);
    OK(MPI_Type_struct(3, lengths, places, types, &type));
    OK(MPI_Type_lb(type, &lower) || MPI_Type_ub(type, &upper) || MPI_Type_extent(type, &extent));
    CHECK(lower == -8 && upper == 40 && extent == 48);
    OK(MPI_Type_create_struct(2, lengths + 1, places + 1, types + 1, &type));
    OK(MPI_Type_get_extent(type, &lower, &extent));
    CHECK(lower == 0 && extent == 40);
    OK(MPI_Type_hvector(2, 1, 12, MPI_INT, &type) || MPI_Type_extent(type, &extent));
    CHECK(extent == 16);
    OK(MPI_Type_hindexed(3, lengths, places, MPI_INT, &type) || MPI_Type_ub(type, &upper));
    CHECK(upper == 44);
    OK(MPI_Address(lengths, &address) || MPI_Errhandler_get(WORLD, &handler));
    CHECK(address == (MPI_Aint)lengths && handler == MPI_ERRORS_RETURN);
}

static void fortran_forms(void) {
    MPI_Status status, copy;
    MPI_Fint fortran[MPI_F_STATUS_SIZE];
    int got, count;
    OK(MPI_Sendrecv(&rank, 1, MPI_INT, right, 7, &got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status));
    OK(MPI_Status_c2f(&status, fortran) || MPI_Status_f2c(fortran, &copy) || MPI_Get_count(&copy, MPI_INT, &count));
    CHECK(fortran[MPI_F_SOURCE] == left && fortran[MPI_F_TAG] == 7 && count == 1);
    CHECK((MPI_Comm_f2c)((MPI_Comm_c2f)(WORLD)) == WORLD && MPI_File_f2c(0) == MPI_FILE_NULL);
}

/* Each of these is a constant in the standard ABI. */
static void numbers_without_a_name(void) {
    int global = 38, kind = MPI_DISTRIBUTE_CYCLIC, block = 19, processes = 2, bytes, integers[8];
    MPI_Datatype type, old;
    FAILS(MPI_Recv(NULL, 0, MPI_INT, rank, -2, WORLD, MPI_STATUS_IGNORE), MPI_ERR_TAG, "tag");
    FAILS(MPI_Barrier(0x101), MPI_ERR_COMM, "comm");
    OK(MPI_Type_create_darray(2, 0, 1, &global, &kind, &block, &processes, MPI_ORDER_C, MPI_CHAR, &type));
    OK(MPI_Type_get_contents(type, 8, 0, 1, integers, NULL, &old));
    CHECK(integers[4] == kind && integers[5] == 19 && integers[7] == MPI_ORDER_C && old == MPI_CHAR);
    OK(MPI_Type_size(type, &bytes));
    CHECK(bytes == 19);
}

static void added_errors(void) {
    int class, code, found, *last, flag;
    OK(MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &flag));
    CHECK(flag && *last == MPI_ERR_LASTCODE);
    OK(MPI_Add_error_class(&class) || MPI_Add_error_code(class, &code) || MPI_Error_class(code, &found));
    CHECK(class > MPI_ERR_LASTCODE && found == class && *last == class);
}

static MPI_File blamed;

static void blame(MPI_File *file, int *code, ...) { blamed = *file; }

static void files(void) {
    int wanted = MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, mode;
    MPI_File file;
    MPI_Errhandler handler;
    OK(MPI_File_open(WORLD, "scratch", wanted, MPI_INFO_NULL, &file) || MPI_File_get_amode(file, &mode));
    OK(MPI_File_create_errhandler(blame, &handler) || MPI_File_set_errhandler(file, handler));
    FAILS(MPI_File_read(file, &mode, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_ACCESS, "");
    CHECK(mode == wanted && blamed == file && MPI_File_f2c(MPI_File_c2f(file)) == file);
    OK(MPI_File_close(&file));
    CHECK(file == MPI_FILE_NULL);
}

static void extensions(void) {
    MPI_Request request;
    CHECK(!MPIX_Query_cuda_support());
    FAILS(MPIX_Isend_enqueue(NULL, 0, MPI_INT, 0, 0, WORLD, &request), MPI_ERR_UNSUPPORTED_OPERATION,
          "extension of MPICH");
}

int main(void) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    begin(MPI_THREAD_SINGLE);
    OK(MPI_Get_library_version(version, &length));
    CHECK(!strncmp(version, "Mortise", 7));
    removed();
    fortran_forms();
    numbers_without_a_name();
    added_errors();
    files();
    extensions();
    return end();
}
