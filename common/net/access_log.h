/* access_log.h: logs who opened which data. Any thread may call it, as often as it likes: within
 * ten minutes nothing is said twice, and no caller gets more than a hundred lines. */
#pragma once

#include "common/net/caller.h"

void access_log_opened(const struct caller *caller, const char *data);
/* Only the first file of each folder is named. */
void access_log_opened_file(const struct caller *caller, const char *path);
/* `why` names the data. */
void access_log_refused(const struct caller *caller, const char *why);
