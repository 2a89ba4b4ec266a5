/* write_images HEIGHT WIDTH: writes an image file of every kind into the working directory. */
#include <stdio.h>
#include <stdlib.h>

#include "common/base/error.h"
#include "tests/support/encoded_samples.h"

int main(int argc, char **argv)
{
    ASSERT(argc == 3);
    struct encoded_samples samples = encoded_samples_make((uint32_t)strtoul(argv[1], NULL, 10),
                                                          (uint32_t)strtoul(argv[2], NULL, 10));
    for (const struct encoded_sample *s = samples.items; s < samples.items + samples.count; s++) {
        FILE *file = fopen(s->name, "wb");
        ASSERT(file && fwrite(s->file.data, s->file.size, 1, file) == 1 && fclose(file) == 0);
    }
    encoded_samples_free(&samples);
    return 0;
}
