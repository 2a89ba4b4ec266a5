/* http_library.h: libmicrohttpd, loaded when it is first wanted. It brings GnuTLS with it, which
 * would cost every daemon time and memory, whether it served HTTP or not. */
#pragma once

#include <gnutls/gnutls.h>
#include <gnutls/x509.h>
#include <microhttpd.h>

#include "common/base/error.h"

#define HTTP_LIBRARY_FUNCTIONS(each)                                                               \
    each(MHD_start_daemon) each(MHD_stop_daemon) each(MHD_create_response_from_buffer)             \
        each(MHD_add_response_header) each(MHD_queue_response) each(MHD_destroy_response)          \
            each(MHD_lookup_connection_value) each(MHD_basic_auth_get_username_password)           \
                each(MHD_free) each(MHD_get_connection_info) each(gnutls_certificate_verify_peers)

struct http_library {
#define HTTP_LIBRARY_POINTER(name) __typeof__(name) *(name);
    HTTP_LIBRARY_FUNCTIONS(HTTP_LIBRARY_POINTER)
#undef HTTP_LIBRARY_POINTER
};

/* It stays loaded until the process ends. */
MUST_USE enum status http_library_load(struct http_library *library, struct error *err);
