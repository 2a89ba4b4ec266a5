#include "worker/job_program.h"

#include "common/array/budget.h"
#include "common/base/alloc.h"
#include "worker/engine/text.h"
#include "worker/read/map_rows.h"
#include "worker/tensorflow/graph/graph.h"

struct job_program {
    Millrace__Program *message; /* which the fields borrow from */
    struct program program;
    struct transform_set transforms;
    struct graph *graph; /* or NULL */
    struct row_map map;
};

static void destroy(void *parsed)
{
    struct job_program *job = parsed;
    graph_destroy(job->graph);
    text_free_all(&job->transforms);
    transform_set_free(&job->transforms);
    free((void *)job->program.fields);
    millrace__program__free_unpacked(job->message, NULL);
    free(job);
}

static enum status translate_map(struct job_program *job, struct error *err)
{
    const struct program *program = &job->program;
    budget_begin(job->map.bytes_max, "that --pipeline_mb allows it");
    enum status st = graph_translate_function(program->map, &job->graph, err);
    budget_end();
    if (st != STATUS_OK)
        return st;
    job->map.function = graph_main(job->graph);
    if (job->map.function->argument_count != program->field_count ||
        job->map.function->result_count != program->result_count)
        return error_set(err, STATUS_INVALID, "the map must take %zu fields, and give %zu results",
                         program->field_count, program->result_count);
    return STATUS_OK;
}

static enum status parse(struct span packed, struct job_program *job, struct error *err)
{
    if (!(job->message = millrace__program__unpack(NULL, packed.size, packed.data)))
        return error_set(err, STATUS_INVALID, "the program is malformed");
    if (protocol_program(job->message, &job->program, err) != STATUS_OK ||
        transform_set_parse(&job->program, &job->transforms, err) != STATUS_OK)
        return error_status(err);
    text_translate_all(&job->program, &job->transforms);
    return job->program.result_count > 0 ? translate_map(job, err) : STATUS_OK;
}

enum status job_program_hold(struct program_store *store, const Millrace__ReadRequest *call,
                             size_t bytes_max, struct program_key *key,
                             struct read_request *request, struct error *err)
{
    /* A caller's word for the digest could put one program in the place of another. */
    const struct span packed = {call->program.data, call->program.len};
    *key =
        (struct program_key){packed.size ? protocol_digest(packed) : call->program_digest, destroy};
    struct job_program *job = program_store_hold(store, *key, NULL, 0);
    if (!job && packed.size == 0)
        return error_set(err, STATUS_NOT_FOUND, "this worker does not have the program");
    if (!job) {
        job = ALLOC(struct job_program);
        job->map.bytes_max = bytes_max;
        if (parse(packed, job, err) != STATUS_OK) {
            destroy(job);
            return error_status(err);
        }
        job = program_store_hold(store, *key, job,
                                 packed.size + (job->graph ? graph_constant_bytes(job->graph) : 0));
    }
    if (call->no_augment && job->graph && job->map.function->is_random) {
        program_store_release(store, *key);
        return error_set(err, STATUS_INVALID,
                         "augment=False (no_augment in C) cannot turn off the random ops of a map: "
                         "map a function that has none, or leave augment on");
    }
    request->program = job->program;
    request->transforms = job->transforms;
    request->map = job->graph ? &job->map : NULL;
    return STATUS_OK;
}
