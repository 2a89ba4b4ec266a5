#include "common/storage/s3/roles.h"

#include <jansson.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/storage/remote/http.h"
#include "common/storage/remote/url.h"
#include "common/storage/s3/endpoint.h"
#include "common/storage/s3/timestamp.h"
#include "common/storage/s3/xml.h"
#include "common/storage/text_file.h"

enum {
    AGENT_TIMEOUT_MS = 5000,
    /* Every host outside EC2 that has no other credentials waits this long. */
    INSTANCE_PROBE_MS = 1000,
};

#define STS_KEYS "AssumeRoleWithWebIdentityResult/Credentials/"

/* Read each time, since the platform replaces it. */
static enum status read_token(const char *path, char **token, struct error *err)
{
    struct string_list lines = {0};
    enum status st = text_file_read(path, "token file", &lines, err);
    for (size_t i = 0; st == STATUS_OK && i < lines.count && !*token; i++)
        if (*lines.items[i])
            *token = alloc_string(lines.items[i]);
    string_list_free(&lines);
    if (st == STATUS_OK && *token)
        return STATUS_OK;
    if (st == STATUS_OK)
        return error_set(err, STATUS_DENIED, "the token file %s is empty", path);
    return err->status = STATUS_DENIED;
}

/* Never STATUS_NOT_FOUND, which would pass for a missing object. */
static enum status refusal(int code, const char *name, struct error *err)
{
    bool passes = http_code_status(code) == STATUS_UNAVAILABLE || !strcmp(name, "Throttling") ||
                  !strcmp(name, "IDPCommunicationError");
    return error_set(err, passes ? STATUS_UNAVAILABLE : STATUS_DENIED, "it answered HTTP %d%s%.60s",
                     code, *name ? " " : "", name);
}

static enum status ask_agent(const char *method, const char *url, const char *header,
                             int timeout_ms, struct http_reply *reply, struct error *err)
{
    const char *headers[] = {header, NULL};
    struct http_request request = {.method = method,
                                   .url = url,
                                   .headers = headers,
                                   .no_proxy = true,
                                   .timeout_ms = timeout_ms};
    enum status st = http_exchange(&request, reply, err);
    return st == STATUS_OK && reply->code != 200 ? refusal(reply->code, "", err) : st;
}

static const char *member(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

static enum status fetch_keys(const char *url, const char *header, const char *source,
                              struct keys *out, struct error *err)
{
    struct http_reply reply;
    enum status st = ask_agent("GET", url, header, AGENT_TIMEOUT_MS, &reply, err);
    if (st == STATUS_OK) {
        json_t *json = json_loadb((const char *)reply.body.data, reply.body.size, 0, NULL);
        st = keys_set(out, source, member(json, "AccessKeyId"), member(json, "SecretAccessKey"),
                      member(json, "Token"), err);
        out->expires_s = timestamp_from_iso(member(json, "Expiration"));
        json_decref(json);
    }
    http_reply_free(&reply);
    return st;
}

static char *web_identity_form(const char *role, const char *session, const char *token)
{
    char *values[] = {url_encode(role, false), url_encode(session ? session : "millrace", false),
                      url_encode(token, false)};
    char *form = alloc_format("Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=%s"
                              "&RoleSessionName=%s&WebIdentityToken=%s",
                              values[0], values[1], values[2]);
    for (size_t i = 0; i < COUNT_OF(values); i++)
        free(values[i]);
    return form;
}

static enum status ask_sts(const struct profile *profile, const char *url, const char *form,
                           struct keys *out, struct error *err)
{
    const char *headers[] = {"Content-Type: application/x-www-form-urlencoded", NULL};
    struct http_request request = {.method = "POST",
                                   .url = url,
                                   .headers = headers,
                                   .ca_bundle = profile_get(profile, "AWS_CA_BUNDLE", "ca_bundle"),
                                   .body = {(const uint8_t *)form, strlen(form)}};
    struct http_reply reply;
    struct xml xml = {0};
    enum status st = http_exchange(&request, &reply, err);
    if (st == STATUS_OK && (!xml_parse(bytes_span(&reply.body), &xml) || reply.code != 200))
        st = refusal(reply.code, xml_text(&xml, "Error/Code"), err);
    if (st == STATUS_OK) {
        st = keys_set(out, "the web identity", xml_text(&xml, STS_KEYS "AccessKeyId"),
                      xml_text(&xml, STS_KEYS "SecretAccessKey"),
                      xml_text(&xml, STS_KEYS "SessionToken"), err);
        out->expires_s = timestamp_from_iso(xml_text(&xml, STS_KEYS "Expiration"));
    }
    xml_free(&xml);
    http_reply_free(&reply);
    return st;
}

enum status roles_web_identity(const struct profile *profile, struct keys *out, struct error *err)
{
    const char *path =
        profile_get(profile, "AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file");
    const char *role = profile_get(profile, "AWS_ROLE_ARN", "role_arn");
    if (!path)
        return STATUS_OK;
    if (!role)
        return error_set(err, STATUS_INVALID, "AWS_WEB_IDENTITY_TOKEN_FILE needs AWS_ROLE_ARN");

    char *url = NULL, *token = NULL;
    enum status st = endpoint_of_sts(profile, &url, err);
    if (st == STATUS_OK)
        st = read_token(path, &token, err);
    if (st == STATUS_OK) {
        const char *session = profile_get(profile, "AWS_ROLE_SESSION_NAME", "role_session_name");
        char *form = web_identity_form(role, session, token);
        st = ask_sts(profile, url, form, out, err);
        free(form);
    }
    free(token);
    free(url);
    return st == STATUS_OK ? st : error_wrap(err, "ask STS for the role %s", role);
}

static enum status token_header(const char *name, const char *token, char **header,
                                struct error *err)
{
    if (!keys_fit_header(token))
        return error_set(err, STATUS_DENIED, "its token holds a stray character");
    *header = alloc_format("%s: %s", name, token);
    return STATUS_OK;
}

enum status roles_container(const struct profile *profile, struct keys *out, struct error *err)
{
    char *url, *from_file = NULL, *header = NULL;
    enum status st = endpoint_of_container(&url, err);
    if (!url)
        return st;
    const char *path = profile_get(profile, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", NULL);
    if (path)
        st = read_token(path, &from_file, err);
    const char *token = path ? from_file : profile_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
    if (st == STATUS_OK && token)
        st = token_header("Authorization", token, &header, err);
    if (st == STATUS_OK)
        st = fetch_keys(url, header, "the container's role", out, err);
    free(header);
    free(from_file);
    free(url);
    return st == STATUS_OK ? st : error_wrap(err, "ask the container's endpoint for credentials");
}

/* *header stays NULL if there is no metadata service, or it is turned off. */
static enum status open_instance_session(const char *base, char **header, struct error *err)
{
    struct http_reply reply;
    char *url = alloc_format("%s/latest/api/token", base);
    enum status st = ask_agent("PUT", url, "X-aws-ec2-metadata-token-ttl-seconds: 300",
                               INSTANCE_PROBE_MS, &reply, err);
    if (st == STATUS_OK)
        st = token_header("X-aws-ec2-metadata-token", (const char *)reply.body.data, header, err);
    else if (st == STATUS_DENIED || (st != STATUS_STOPPED && !reply.code))
        st = STATUS_OK;
    http_reply_free(&reply);
    free(url);
    return st;
}

static enum status fetch_instance_keys(const char *base, const char *header, struct keys *out,
                                       struct error *err)
{
    struct http_reply reply;
    char *roles = alloc_format("%s/latest/meta-data/iam/security-credentials/", base);
    enum status st = ask_agent("GET", roles, header, AGENT_TIMEOUT_MS, &reply, err);
    if (st == STATUS_OK) {
        const char *name = (const char *)reply.body.data;
        char *url = alloc_format("%s%.*s", roles, (int)strcspn(name, "\r\n"), name);
        st = fetch_keys(url, header, "the instance's role", out, err);
        free(url);
    } else if (reply.code == 404) {
        st = STATUS_OK;
    }
    http_reply_free(&reply);
    free(roles);
    return st;
}

enum status roles_instance(const struct profile *profile, struct keys *out, struct error *err)
{
    char *base, *header = NULL;
    enum status st = endpoint_of_instance(profile, &base, err);
    if (!base)
        return st;
    st = open_instance_session(base, &header, err);
    if (header)
        st = fetch_instance_keys(base, header, out, err);
    free(header);
    free(base);
    return st == STATUS_OK ? st : error_wrap(err, "ask the instance's endpoint for credentials");
}
