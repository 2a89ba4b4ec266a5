#include "common/format/sniff.h"

#include <string.h>

#include "common/base/error.h"
#include "common/format/tfrecord/record_frame.h"

#define MAGIC(offset, bytes) (offset), (bytes), sizeof(bytes) - 1
#define RECOMPRESS "; only GZIP and ZLIB can be read, so decompress it or write it again"

static const struct {
    size_t offset;
    const char *magic;
    size_t size;
    const char *description;
} signatures[] = {
    {MAGIC(0, "version https://git-lfs"), "a Git LFS pointer; fetch the data with 'git lfs pull'"},
    {MAGIC(0, "/annex/objects/"), "a git-annex pointer; fetch the data with 'git annex get'"},
    {MAGIC(0, "\x28\xb5\x2f\xfd"), "compressed with zstd" RECOMPRESS},
    {MAGIC(1, "\x2a\x4d\x18"), "compressed with zstd" RECOMPRESS},
    {MAGIC(0, "\xff\x06\0\0sNaPpY"), "compressed with snappy" RECOMPRESS},
    {MAGIC(0, "\x82SNAPPY\0"), "compressed with snappy" RECOMPRESS},
    {MAGIC(0, "BZh"), "compressed with bzip2" RECOMPRESS},
    {MAGIC(0, "\3757zXZ\0"), "compressed with xz" RECOMPRESS},
    {MAGIC(0, "\x04\x22\x4d\x18"), "compressed with lz4" RECOMPRESS},
    {MAGIC(0, "\x1f\x8b\x08"), "gzipped twice; run gunzip on it once"},
    {MAGIC(0, "PK\3\4"), "a zip archive; unpack it"},
    {MAGIC(257, "ustar"), "a tar archive; unpack it"},
    {MAGIC(0, "PAR1"), "a Parquet file"},
    {MAGIC(0, "Obj\1"), "an Avro file"},
    {MAGIC(0, "SEQ\6"), "a Hadoop SequenceFile"},
    {MAGIC(0, "crc\0"), "a Hadoop checksum file"},
    {MAGIC(0, "\x89HDF\r\n"), "an HDF5 file"},
    {MAGIC(0, "MATLAB 5.0 MAT"), "a MATLAB file of before version 7.3; save it again with -v7.3"},
    {MAGIC(0, "\x93NUMPY"), "a NumPy array"},
    {MAGIC(0, "\x89PNG"), "a PNG image"},
    {MAGIC(0, "\xff\xd8\xff"), "a JPEG image"},
    {MAGIC(0, "\0\0\x08\x03"), "an IDX file of images; 'millrace convert' turns it into records"},
    {MAGIC(0, "\0\0\x08\x01"), "an IDX file of labels; 'millrace convert' turns it into records"},
};

enum compression sniff_compression(struct span head)
{
    /* A record's length may begin like a codec's magic, so its CRC has the first word. */
    for (enum compression each = COMPRESSION_NONE + 1; each < COMPRESSION_COUNT; each++)
        if (codecs[each]->recognize(head) && !record_frame_begins(head))
            return each;
    return COMPRESSION_NONE;
}

static uint32_t big_endian_at(struct span head, size_t offset)
{
    uint32_t value;
    memcpy(&value, head.data + offset, sizeof value);
    return __builtin_bswap32(value);
}

/* Snappy blocks have no magic. A block is its inflated size as a varint, and then a literal.
 * TensorFlow puts the block's size in front; Hadoop puts the inflated size in front of that. */
static bool is_snappy_block(struct span head, size_t sizes)
{
    size_t start = sizes * sizeof(uint32_t);
    if (head.size <= start)
        return false;
    uint64_t packed = big_endian_at(head, start - sizeof(uint32_t)), inflated;
    struct span block = {head.data + start, head.size - start};
    if (!span_take_varint(&block, &inflated) || block.size == 0 || (block.data[0] & 3) != 0)
        return false;
    /* The bounds of snappy's ratio: 64 bytes from 3 at best, and a sixth more at worst. */
    return inflated > 0 && inflated < 1 << 28 && packed >= inflated / 22 + 2 &&
           packed <= 32 + inflated + inflated / 6 &&
           (sizes == 1 || big_endian_at(head, 0) >= inflated);
}

static bool is_text(struct span head)
{
    for (size_t i = 0; i < head.size; i++)
        if (head.data[i] < ' ' && (head.data[i] < '\t' || head.data[i] > '\r'))
            return false;
    return true;
}

const char *sniff_describe(struct span head)
{
    if (head.size > SNIFF_BYTES)
        head.size = SNIFF_BYTES;
    for (size_t i = 0; i < COUNT_OF(signatures); i++)
        if (head.size >= signatures[i].offset + signatures[i].size &&
            memcmp(head.data + signatures[i].offset, signatures[i].magic, signatures[i].size) == 0)
            return signatures[i].description;
    if (is_snappy_block(head, 1) || is_snappy_block(head, 2))
        return "compressed with snappy" RECOMPRESS;
    /* The first byte of a record's length may be printable too. */
    if (head.size > 2 && is_text(head))
        return "text; if it lists data files, put @ before its name";
    return NULL;
}
