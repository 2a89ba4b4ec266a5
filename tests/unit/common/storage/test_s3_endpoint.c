/* AWS's own addresses are checked only here, where nothing opens a socket. */
#include "common/base/alloc.h"
#include "common/storage/remote/s3/endpoint.h"
#include "common/storage/remote/s3/timestamp.h"
#include "tests/support/scratch.h"

static struct error err;
static struct profile profile;
static char *url;

#define CMOCKA_FORMAT "CMOCKA_MESSAGE_OUTPUT" /* which it reads again for each line */

static void configure(const char *config)
{
    scratch_write_text("config", config);
    char *format = alloc_string(getenv(CMOCKA_FORMAT) ? getenv(CMOCKA_FORMAT) : "STDOUT");
    clearenv();
    setenv(CMOCKA_FORMAT, format, 1);
    free(format);
    setenv("AWS_CONFIG_FILE", "config", 1);
    profile_free(&profile);
    assert_ok(profile_load(&profile, &err), &err);
}

static void assert_url(enum status st, const char *expected)
{
    assert_ok(st, &err);
    assert_string_equal(url ? url : "none", expected);
    free(url);
}

static enum status bucket(const char *name, const char *region)
{
    return endpoint_of_bucket(&profile, name, region, &url, &err);
}

UNIT_TEST(a_bucket_is_a_host_where_it_can_be)
{
    configure("");
    assert_url(bucket("a-b", "eu-west-1"), "https://a-b.s3.eu-west-1.amazonaws.com");
    assert_url(bucket("a.b", "eu-west-1"), "https://s3.eu-west-1.amazonaws.com/a.b");
    assert_url(bucket("abc", "cn-north-1"), "https://abc.s3.cn-north-1.amazonaws.com.cn");
    assert_url(endpoint_of_sts(&profile, &url, &err), "https://sts.us-east-1.amazonaws.com");
    assert_fails(bucket("host:9000", "r"), &err, STATUS_INVALID, "no host or port");
    assert_false(endpoint_is_region("example.com/"));
}

static void assert_urls(const char *region, const char *s3, const char *sts)
{
    setenv("AWS_REGION", region, 1);
    assert_url(bucket("abc", region), s3);
    assert_url(endpoint_of_sts(&profile, &url, &err), sts);
}

UNIT_TEST(partitions_fips_and_dual_stack_have_hosts_of_their_own)
{
    configure("");
    assert_urls("eusc-de-east-1", "https://abc.s3.eusc-de-east-1.amazonaws.eu",
                "https://sts.eusc-de-east-1.amazonaws.eu");
    configure("[default]\nuse_dualstack_endpoint = true\n");
    assert_urls("cn-north-1", "https://abc.s3.dualstack.cn-north-1.amazonaws.com.cn",
                "https://sts.cn-north-1.api.amazonwebservices.com.cn");
    setenv("AWS_USE_FIPS_ENDPOINT", "true", 1);
    assert_urls("us-east-2", "https://abc.s3-fips.dualstack.us-east-2.amazonaws.com",
                "https://sts-fips.us-east-2.api.aws");
    setenv("AWS_USE_DUALSTACK_ENDPOINT", "false", 1);
    assert_urls("us-gov-west-1", "https://abc.s3-fips.us-gov-west-1.amazonaws.com",
                "https://sts.us-gov-west-1.amazonaws.com");
    assert_fails(bucket("abc", "cn-north-1"), &err, STATUS_INVALID, "no FIPS endpoint");
}

UNIT_TEST(the_most_specific_endpoint_wins)
{
    configure("[default]\nendpoint_url = http://all:1/\n");
    assert_url(bucket("b", "r"), "http://all:1/b");
    configure(
        "[default]\nendpoint_url = http://all\nservices = s\ns3 =\n addressing_style=virtual\n"
        "[services s]\ns3 =\n endpoint_url = http://s3\nec2 =\n endpoint_url = http://ec2\n");
    assert_url(bucket("b", "r"), "http://b.s3");
    setenv("AWS_ENDPOINT_URL", "https://general", 1);
    assert_url(bucket("b", "r"), "https://b.general");
    setenv("AWS_ENDPOINT_URL_S3", "https://user:password@host", 1);
    assert_fails(bucket("b", "r"), &err, STATUS_INVALID, "must be http://HOST");
    assert_null(strstr(err.message, "password"));
}

UNIT_TEST(roles_are_asked_for_only_where_aws_allows)
{
    configure("");
    assert_url(endpoint_of_instance(&profile, &url, &err), "http://169.254.169.254");
    setenv("AWS_EC2_METADATA_DISABLED", "True", 1);
    assert_url(endpoint_of_instance(&profile, &url, &err), "none");

    assert_url(endpoint_of_container(&url, &err), "none");
    setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://[fd00:ec2::23]/v1", 1);
    assert_url(endpoint_of_container(&url, &err), "http://[fd00:ec2::23]/v1");
    setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1.example.com/", 1);
    assert_fails(endpoint_of_container(&url, &err), &err, STATUS_INVALID, "must use https");
    setenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/v2/id", 1);
    assert_url(endpoint_of_container(&url, &err), "http://169.254.170.2/v2/id");
}

UNIT_TEST(times_agree_in_every_form)
{
    assert_int_equal(timestamp_from_http("Sun, 09 Sep 2001 01:46:40 GMT"), 1000000000);
    assert_int_equal(timestamp_from_iso("2001-09-09T01:46:40.999Z"), 1000000000);
    assert_int_equal(timestamp_from_iso("2001-09-09T03:46:40+02:00"), 1000000000);
    assert_int_equal(timestamp_from_iso("soon"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_unit_test(a_bucket_is_a_host_where_it_can_be),
        scratch_unit_test(partitions_fips_and_dual_stack_have_hosts_of_their_own),
        scratch_unit_test(the_most_specific_endpoint_wins),
        scratch_unit_test(roles_are_asked_for_only_where_aws_allows),
        cmocka_unit_test(times_agree_in_every_form),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
