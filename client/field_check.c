/* millrace_check_field, which needs no reader. */
#include "client/job/field_spec.h"
#include "client/job/job_spec.h"
#include "client/millrace.h"
#include "client/report.h"
#include "common/program/transform_set.h"

static void describe_row(const struct field_spec *spec, enum millrace_dtype *dtype, uint32_t *rank,
                         uint64_t shape[MILLRACE_RANK_MAX])
{
    *dtype = spec->asked.dtype;
    *rank = 0;
    if (!spec->transform)
        return;
    const struct transform_output *result = transform_output(spec->transform);
    *rank = result->rank;
    for (uint32_t i = 0; i < result->rank; i++)
        shape[i] = result->shape[i];
}

static enum millrace_status check(const struct millrace_field *field, size_t field_size,
                                  enum millrace_dtype *dtype, uint32_t *rank,
                                  uint64_t shape[MILLRACE_RANK_MAX], struct millrace_error *error)
{
    struct error err;
    if (job_spec_check_sizes(sizeof(struct millrace_options), field_size, &err) != STATUS_OK)
        return report(&err, error);
    struct field_spec spec = field_spec_copy(field);
    const struct field workers_part = field_spec_field(&spec);
    const struct program program = {.fields = &workers_part, .field_count = 1};
    struct transform_set transforms = {0};
    enum status st = program_check(&program, &err);
    if (st == STATUS_OK)
        st = transform_set_parse(&program, &transforms, &err);
    if (st == STATUS_OK &&
        field_spec_settle(&spec, transform_set_at(&transforms, 0), &err) != STATUS_OK)
        st = error_wrap(&err, "feature '%s'", workers_part.feature);
    if (st == STATUS_OK)
        describe_row(&spec, dtype, rank, shape);
    transform_set_free(&transforms);
    field_spec_free(&spec);
    return st == STATUS_OK ? MILLRACE_OK : report(&err, error);
}

enum millrace_status millrace_check_field(const struct millrace_field *field, size_t field_size,
                                          enum millrace_dtype *dtype, uint32_t *rank,
                                          uint64_t shape[MILLRACE_RANK_MAX],
                                          struct millrace_error *error)
{
    RETURN_TRAPPED(enum millrace_status, check(field, field_size, dtype, rank, shape, error),
                   report(fatal, error));
}
