/* vetting.h: finds what is wrong with a graph before any worker gets it. Calls block. */
#pragma once

#include "common/base/bytes.h"
#include "common/storage/data_roots.h"

/* Translates it, builds its dataset, and checks the files that it lists against the roots. Names
 * that only its functions make are checked by the workers, as they open them. Adds the
 * listed files to `files`. */
MUST_USE enum status vetting_check(struct span graph, const struct data_roots *roots,
                                   struct string_list *files, struct error *err);
