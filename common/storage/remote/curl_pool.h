/* curl_pool.h: libcurl, and handles that keep their connections between exchanges. The library
 * brings two dozen others with it, so it is loaded only when a handle is first taken. */
#pragma once

#include <curl/curl.h>

#include "common/base/error.h"

#define CURL_FUNCTIONS(each)                                                                       \
    each(global_init) each(easy_init) each(easy_reset) each(easy_setopt) each(easy_getinfo)        \
        each(easy_cleanup) each(easy_strerror) each(multi_init) each(multi_add_handle)             \
            each(multi_remove_handle) each(multi_perform) each(multi_poll) each(multi_info_read)   \
                each(multi_cleanup) each(slist_append) each(slist_free_all)

struct curl_functions {
#define CURL_POINTER(name) __typeof__(curl_##name) *(name);
    CURL_FUNCTIONS(CURL_POINTER)
#undef CURL_POINTER
};

struct curl_handle {
    const struct curl_functions *curl;
    CURL *easy;
    CURLM *multi; /* holds the connections */
};

/* The handle has no options set, and is the calling thread's until it is given back. */
MUST_USE enum status curl_pool_take(struct curl_handle *out, struct error *err);
void curl_pool_give_back(struct curl_handle handle);
