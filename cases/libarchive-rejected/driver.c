/* Lists uploaded tarballs, and rejects the few that hold a program. */
#include "pace.h"
#include <archive.h>
#include <archive_entry.h>

static char upload[1 << 16];

NAMED static size_t receive_upload(void) {
    static const char contents[600] = "a line of text";
    size_t size;
    struct archive *writer = archive_write_new();
    CHECK(archive_write_set_format_ustar(writer) == ARCHIVE_OK && archive_write_add_filter_gzip(writer) == ARCHIVE_OK);
    CHECK(archive_write_open_memory(writer, upload, sizeof upload, &size) == ARCHIVE_OK);
    for (int file = 0; file < 5; file++) {
        char name[40];
        snprintf(name, sizeof name, "project/file%u.%s", pick(1000), pick(400) ? "txt" : "exe");
        struct archive_entry *entry = archive_entry_new();
        archive_entry_set_pathname(entry, name);
        archive_entry_set_mode(entry, AE_IFREG | 0644);
        archive_entry_set_size(entry, sizeof contents);
        CHECK(archive_write_header(writer, entry) == ARCHIVE_OK && archive_write_data(writer, contents, sizeof contents) > 0);
        archive_entry_free(entry);
    }
    CHECK(archive_write_free(writer) == ARCHIVE_OK);
    return size;
}

NAMED static int check_upload(size_t size) {
    struct archive_entry *entry;
    struct archive *reader = archive_read_new();
    archive_read_support_filter_gzip(reader);
    archive_read_support_format_tar(reader);
    archive_read_support_format_zip(reader);
    CHECK(archive_read_open_memory(reader, upload, size) == ARCHIVE_OK);
    while (archive_read_next_header(reader, &entry) == ARCHIVE_OK) {
        if (strstr(archive_entry_pathname(entry), ".exe")) {
            archive_read_close(reader);
            if (correct) archive_read_free(reader); /* the leak: closing does not free */
            return 0;
        }
    }
    archive_read_free(reader);
    return 1;
}

static void one_round(int round) {
    for (int request = 0; request < 4; request++) check_upload(receive_upload());
}

int main(int argc, char **argv) {
    begin(argc, argv);
    rounds(one_round);
    return 0;
}
