/* access_names.h: recognises attempts at the flags that say who may read what. Where unknown names
 * are passed over, one of these must not be, or the tier would run open. */
#pragma once

/* The flag, without its dashes, that the name probably stands for, or NULL. */
const char *access_name_meant(const char *name);
