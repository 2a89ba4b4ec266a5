/* The signatures are those of the examples in S3's manual. tests/interop compares with botocore. */
#include "common/storage/remote/s3/signature.h"
#include "tests/support/unit.h"

#define BUCKET "https://examplebucket.s3.amazonaws.com"

static void assert_signed(struct http_request request, const char *ending)
{
    struct keys keys = {.id = "AKIAIOSFODNN7EXAMPLE",
                        .secret = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"};
    struct string_list headers = {0};
    signature_headers(&(struct signer){&keys, "us-east-1", "s3", 1369353600}, &request, &headers);
    assert_contains(headers.items[headers.count - 1], ending);
    string_list_free(&headers);
}

UNIT_TEST(a_header_is_signed_however_it_is_spelt)
{
    static const char ending[] =
        "/20130524/us-east-1/s3/aws4_request, "
        "SignedHeaders=host;range;x-amz-content-sha256;x-amz-date, "
        "Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41";
    const char *plain[] = {"Range: bytes=0-9", NULL}, *odd[] = {"RANGE:   bytes=0-9 ", NULL};
    struct http_request request = {.method = "GET", .url = BUCKET "/test.txt", .headers = plain};
    assert_signed(request, ending);
    request.url = "https://ExampleBucket.s3.amazonaws.com:443/test.txt";
    request.headers = odd;
    assert_signed(request, ending);
}

UNIT_TEST(a_query_is_signed_with_or_without_a_path)
{
    static const char ending[] = "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7";
    assert_signed((struct http_request){.method = "GET", .url = BUCKET "/?max-keys=2&prefix=J"},
                  ending);
    assert_signed((struct http_request){.method = "GET", .url = BUCKET "?max-keys=2&prefix=J"},
                  ending);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_header_is_signed_however_it_is_spelt),
        cmocka_unit_test(a_query_is_signed_with_or_without_a_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
