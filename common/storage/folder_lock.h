/* folder_lock.h: one writer to a local folder. */
#pragma once

#include <stdbool.h>

/* Holds the open folder until it is closed. False if another process keeps it for some seconds.
 * A file system that cannot lock a folder goes unguarded. */
bool folder_lock(int fd);
