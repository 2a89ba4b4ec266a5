"""The images benchmark as a tf.data service pipeline, with this process as the client."""

from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tests.bench import images_job as job
from tests.bench import tf_side
from tests.bench.data import Data
from tests.bench.sample import BATCH_SIZE, Sample
from tests.harness.processes import Processes

FEATURES = {
    "image": tf.io.FixedLenFeature([], tf.string),
    "label": tf.io.FixedLenFeature([], tf.int64),
}


@dataclass(frozen=True)
class Tuning:
    parallel: bool = False  # a parallel map can use every core, and a serial one wastes less


def prepare(record: Any) -> tuple[Any, Any]:
    example = tf.io.parse_single_example(record, FEATURES)
    begin, size, _ = tf.image.sample_distorted_bounding_box(
        tf.io.extract_jpeg_shape(example["image"]),
        tf.zeros([1, 0, 4]),
        min_object_covered=0,
        aspect_ratio_range=job.RATIO,
        area_range=job.AREA,
        max_attempts=10,
        use_image_if_no_bounding_boxes=True,
    )
    window = tf.concat([begin[:2], size[:2]], axis=0)
    image = tf.io.decode_and_crop_jpeg(
        example["image"], window, channels=3, dct_method="INTEGER_FAST", fancy_upscaling=False
    )
    image = tf.cast(tf.image.resize(image, [job.SIDE, job.SIDE]), tf.uint8)
    return tf.image.random_flip_left_right(image), tf.cast(example["label"], tf.int32)


def batches(data: Data, tuning: Tuning, port: int) -> Any:
    files = [str(path) for path in data.files]
    dataset = tf.data.Dataset.from_tensor_slices(files).shuffle(len(files))
    dataset = dataset.interleave(tf.data.TFRecordDataset, cycle_length=len(files))
    dataset = dataset.shuffle(job.SHUFFLE_RECORDS).repeat()
    if tuning.parallel:
        dataset = dataset.map(prepare, num_parallel_calls=job.CORES, deterministic=False)
    else:
        dataset = dataset.map(prepare)
    distribute = tf.data.experimental.service.distribute(
        "parallel_epochs", f"grpc://localhost:{port}", compression=None
    )
    return dataset.batch(BATCH_SIZE, drop_remainder=True).prefetch(2).apply(distribute)


def measure(
    processes: Processes,
    data: Data,
    tuning: Tuning,
    service: tf_side.Service = tf_side.started_servers,
) -> Sample:
    with service(processes, data) as servers:
        iterator = iter(batches(data, tuning, servers.port))
        job.check_batch(*next(iterator))
        tf_side.pull(iterator, tf.constant(1))  # traced, so that no batches pile up later
        tf_side.pull(iterator, tf.constant(job.WARM_UP_BATCHES))
        sample = tf_side.timed_pull(servers, iterator, tf.constant(job.TIMED_BATCHES))
        del iterator  # while its servers are there to take its leave
    return sample
