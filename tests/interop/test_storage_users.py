"""URLs in the other places that take a path, against a real S3 server."""

import gzip
import struct
import sys

from tests.harness.records import write_shards
from tests.harness.training import SMALL, history

CLIENT = """
import sys
import tensorflow as tf

service, *files = sys.argv[1:]
records = tf.data.Dataset.from_tensor_slices(files).interleave(
    lambda name: tf.data.TFRecordDataset(name, "GZIP"), cycle_length=2
)
served = records.apply(tf.data.experimental.service.distribute("distributed_epoch", service))
for record in served.as_numpy_iterator():
    print(tf.train.Example.FromString(record).features.feature["id"].int64_list.value[0])
"""

FILE_CLIENT = """
import sys
import tensorflow as tf

service, *files = sys.argv[1:]
contents = tf.data.Dataset.from_tensor_slices(files).map(tf.io.read_file)
served = contents.apply(tf.data.experimental.service.distribute("distributed_epoch", service))
for content in served.as_numpy_iterator():
    sys.stdout.write(content.decode())
"""


def test_a_stock_tensorflow_client_reads_whole_objects(s3, new_tier, run):
    bucket = s3.make_bucket("whole")
    texts = ["short\n", "", "".join(f"{number}\n" for number in range(200000))]
    files = [s3.put(f"{bucket}/{i}", text.encode()) for i, text in enumerate(texts)]
    tier = new_tier([bucket]).start(workers=1)
    client = run(sys.executable, "-c", FILE_CLIENT, f"grpc://{tier.address}", *files)
    assert client.stdout == "".join(texts)


def test_a_stock_tensorflow_client_names_objects(s3, new_tier, run, tmp_path):
    parts = write_shards(tmp_path / "data", [30, 20, 1])
    data = s3.put_folder(s3.make_bucket("stock") + "/data", tmp_path / "data")
    tier = new_tier([data]).start(workers=2)
    files = [f"{data}/{part.name}" for part in parts]
    client = run(sys.executable, "-c", CLIENT, f"grpc://{tier.address}", *files)
    assert sorted(map(int, client.stdout.split())) == list(range(51))


def test_convert_reads_its_inputs_from_urls(s3, run, tmp_path):
    inputs = {
        "images": gzip.compress(struct.pack(">4I", 0x803, 6, 2, 2) + bytes(range(24))),
        "labels": struct.pack(">2I", 0x801, 6) + bytes(range(6)),
    }
    bucket = s3.make_bucket("idx")
    for name, content in inputs.items():
        (tmp_path / name).write_bytes(content)
        s3.put(f"{bucket}/{name}", content)
    for top, output in ((bucket, "remote"), (tmp_path, "local")):
        flags = [f"--{name}={top}/{name}" for name in inputs]
        run("millrace", "convert", *flags, "--parts=1", f"--output={output}")
    remote, local = (tmp_path / name / "part-r-00000.gz" for name in ("remote", "local"))
    assert remote.read_bytes() == local.read_bytes()


def test_a_list_as_people_save_it(s3, new_tier, tmp_path):
    first, second, _ = write_shards(tmp_path / "data", [3, 2, 1])
    data = s3.put_folder(s3.make_bucket("listed") + "/data", tmp_path / "data")
    text = f'{data}/{first.name} \r\n\r\n"{second.name}"'
    listed = s3.put(f"{data}/list", text.encode("utf-8-sig"))
    served = new_tier([data]).start().read(f"@{listed}", "--print=id", "--epochs=1")
    assert sorted(map(int, served.stdout.split())) == list(range(5))


def test_the_units_take_a_url(s3_server, start, run, free_port, small_data, tmp_path):
    data = s3_server.put_folder(s3_server.make_bucket("units") + "/data", small_data)
    settings = s3_server.environment() | {
        "MILLRACE_DATA_ROOT": data,
        "MILLRACE_DISPATCHER": f"localhost:{free_port()}",
        "MILLRACE_DAEMON_FLAGS": "--bind 127.0.0.1",
        "MILLRACE_SHUTDOWN_FLAGS": "--shutdown_port=0",
        "MILLRACE_TRAINER_FLAGS": f"--images_labels {data} --epochs 1 {' '.join(SMALL)}",
    }
    (tmp_path / "env").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    unit = ["millrace", "unit", "--env_file=env"]
    start(*unit, "--role=dispatcher").wait_listening()
    start(*unit, "--role=worker", f"--port={free_port()}").wait_listening()
    run(*unit, "--role=trainer")
    assert len(history(tmp_path / "mnist_model")["loss"]) == 1
