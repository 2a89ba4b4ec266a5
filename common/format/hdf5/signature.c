#include "common/format/hdf5/signature.h"

#include <string.h>

#define SIGNATURE "\x89HDF\r\n\x1a\n"

enum {
    USER_BLOCK_BYTES_LEAST = 512 /* and any power of two above */
};

enum status hdf5_find_signature(struct file *file, bool *found, struct error *err)
{
    *found = false;
    for (uint64_t offset = 0; offset < file_info(file).size && !*found;
         offset = offset ? 2 * offset : USER_BLOCK_BYTES_LEAST) {
        uint8_t head[sizeof SIGNATURE - 1] = {0};
        size_t got;
        if (file_read_at(file, offset, head, sizeof head, &got, err) != STATUS_OK)
            return error_status(err);
        *found = memcmp(head, SIGNATURE, sizeof head) == 0;
    }
    return STATUS_OK;
}
