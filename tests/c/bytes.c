/* Strings that are not UTF-8 come back as they were given. Its one argument is ODD. */
#include <sys/stat.h>
#include <unistd.h>

#include "api.h"

#define ODD "caf\xe9"
/* It would equal ODD if both were turned into text. */
#define OTHER "caf\xe8"

static char text[MPI_MAX_INFO_VAL + MPI_MAX_PORT_NAME + MPI_MAX_ERROR_STRING];
static int length, flag;

static void has(MPI_Info info, const char *key, const char *value) {
    OK(MPI_Info_get_string(info, key, &(int){sizeof text}, text, &flag));
    CHECK(flag && !strcmp(text, value));
}

static void keys_keep_their_order(void) {
    enum { KEYS = 60000 };
    MPI_Info info;
    OK(MPI_Info_create(&info));
    for (int key = 0; key < KEYS; key++) {
        sprintf(text, "%d", key);
        OK(MPI_Info_set(info, text, "x"));
    }
    /* Every third key stays. */
    for (int key = 0, kept = 0; key < KEYS; key++) {
        OK(MPI_Info_get_nthkey(info, kept, text));
        CHECK(atoi(text) == key);
        if (key % 3) OK(MPI_Info_delete(info, text));
        else kept++;
    }
    OK(MPI_Info_set(info, "1", "again"));
    OK(MPI_Info_get_nthkey(info, KEYS / 3, text));
    CHECK(!strcmp(text, "1"));
    FAILS(MPI_Info_get_nthkey(info, KEYS / 3 + 1, text), MPI_ERR_ARG, "20001 keys");
    OK(MPI_Info_free(&info));
}

static int one_byte(MPI_Datatype type, MPI_Aint *extent, void *state) {
    (void)type, (void)state;
    *extent = 1;
    return MPI_SUCCESS;
}

static void representations_keep_their_names(void) {
    MPI_File file;
    MPI_Offset start;
    MPI_Datatype etype, filetype;
    OK(MPI_Register_datarep(ODD, NULL, NULL, one_byte, NULL));
    OK(MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    FAILS(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, OTHER, MPI_INFO_NULL), MPI_ERR_UNSUPPORTED_DATAREP, "caf\\xe8");
    OK(MPI_Register_datarep(OTHER, NULL, NULL, one_byte, NULL));
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, OTHER, MPI_INFO_NULL));
    OK(MPI_File_get_view(file, &start, &etype, &filetype, text));
    CHECK(!strcmp(text, OTHER));
    OK(MPI_File_close(&file));
}

static void parent(char *program) {
    MPI_Info info;
    MPI_Comm children;
    char port[MPI_MAX_PORT_NAME], *words[] = {ODD, NULL};
    int class;

    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, ODD, OTHER));
    OK(MPI_Info_set(info, OTHER, ODD));
    has(info, ODD, OTHER);
    OK(MPI_Info_get_nthkey(info, 1, text));
    CHECK(!strcmp(text, OTHER));

    OK(MPI_Comm_set_name(WORLD, ODD));
    OK(MPI_Comm_get_name(WORLD, text, &length));
    CHECK(!strcmp(text, ODD) && length == 4);

    OK(MPI_Add_error_class(&class));
    OK(MPI_Add_error_string(class, ODD));
    OK(MPI_Error_string(class, text, &length));
    CHECK(!strcmp(text, ODD));

    OK(MPI_Open_port(MPI_INFO_NULL, port));
    OK(MPI_Publish_name(ODD, MPI_INFO_NULL, port));
    FAILS(MPI_Lookup_name(OTHER, MPI_INFO_NULL, text), MPI_ERR_NAME, "caf\\xe8");
    OK(MPI_Lookup_name(ODD, MPI_INFO_NULL, text));
    CHECK(!strcmp(text, port));
    OK(MPI_Publish_name("odd port", MPI_INFO_NULL, ODD "\xc3\xa9"));
    OK(MPI_Lookup_name("odd port", MPI_INFO_NULL, text));
    CHECK(!strcmp(text, ODD "\xc3\xa9"));
    FAILS(MPI_Unpublish_name("odd port", MPI_INFO_NULL, OTHER "\xc3\xa9"), MPI_ERR_SERVICE, "not published");

    CHECK(!mkdir(ODD, 0700) && !symlink(program, ODD "/" OTHER));
    OK(MPI_Info_set(info, "path", ODD));
    OK(MPI_Info_set(info, "wdir", ODD));
    OK(MPI_Info_set(info, "env", OTHER "=" ODD));
    OK(MPI_Comm_spawn(OTHER, words, 1, info, 0, WORLD, &children, MPI_ERRCODES_IGNORE));
    OK(MPI_Comm_disconnect(&children));
    OK(MPI_Info_free(&info));
}

int main(int argc, char **argv) {
    MPI_Comm parents;
    begin(MPI_THREAD_SINGLE);
    CHECK(argc == 2 && !strcmp(argv[1], ODD));
    has(MPI_INFO_ENV, "argv", ODD);
    OK(MPI_Comm_get_parent(&parents));
    if (parents == MPI_COMM_NULL) {
        keys_keep_their_order();
        representations_keep_their_names();
        parent(argv[0]);
        return end();
    }
    CHECK(getenv(OTHER) && !strcmp(getenv(OTHER), ODD) && !access(OTHER, X_OK));
    OK(MPI_Comm_disconnect(&parents));
    return MPI_Finalize();
}
