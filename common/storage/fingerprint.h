/* fingerprint.h: what identifies a data set, wherever it lies: a hash of its files' relative names,
 * sizes and digests. Stored positions depend on its values. */
#pragma once

#include "common/storage/manifest.h"

/* How much is read for it. Of more files than a version reads, it takes an even spread. A data set
 * within its budget is read whole, and a larger one has its files sampled. A new job
 * takes one by where its files lie, but any can be taken of files anywhere. */
enum fingerprint_version {
    FINGERPRINT_FIRST = 1, /* 16 files, sampled; for positions of version 1 */
    FINGERPRINT_DISK,      /* 131,072 files, 256 MiB */
    FINGERPRINT_STORE,     /* 1,024 files, 4 MiB */
    FINGERPRINT_VERSION_MAX = FINGERPRINT_STORE,
};

/* Notes the digests in the manifest. They are remembered, so that a file is read again only once
 * its stamp has changed. */
MUST_USE enum status manifest_fingerprint(struct manifest *manifest, const struct data_roots *roots,
                                          enum fingerprint_version version, uint64_t *fingerprint,
                                          struct error *err);

/* For a job that resumes from `wanted`, which may be none: it keeps that version, unless that is
 * the first. *is_as_wanted says whether these are the wanted files. */
MUST_USE enum status fingerprint_job(struct manifest *manifest, const struct data_roots *roots,
                                     struct listing_id wanted, struct listing_id *out,
                                     bool *is_as_wanted, struct error *err);

/* Only notes the digests, as for a new job. The files may be in any order. */
MUST_USE enum status fingerprint_note_digests(struct manifest *manifest,
                                              const struct data_roots *roots, struct error *err);
