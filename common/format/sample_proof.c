#include "common/format/sample_proof.h"

#include "common/base/minmax.h"
#include "common/format/sniff.h"
#include "common/format/tfrecord/record_frame.h"

bool sample_is_proof(struct file *file)
{
    uint8_t head[RECORD_HEADER_BYTES];
    size_t size = min_u64(sizeof head, file_info(file).size);
    struct error ignored; /* what cannot be read proves nothing */
    return file_read_exactly(file, 0, head, size, &ignored) == STATUS_OK &&
           codecs[sniff_compression((struct span){head, size})]->ends_with_checksum;
}
