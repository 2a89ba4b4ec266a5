"""A reader that cannot reach a worker which the dispatcher can."""

from tests.harness import records


def test_a_connection_that_times_out_is_not_taken_for_a_refusal(network, tmp_path):
    records.write_shards(tmp_path / "data", [5], pixels=1)
    near, far, trainer = network.add_hosts(["near", "far", "trainer"])
    near.start("millrace-dispatcher", "--data_root=data").wait_listening()
    far.start("millrace-worker", "--dispatcher=near", "--data_root=data").wait_listening()
    trainer.cut_from(far)
    job = ["--service=near:6000", "--images_labels=data", "--print=id"]
    reader = trainer.start("millrace", "read", *job)
    reader.wait_for(f"waiting for the worker at {far.address}:6001: no answer in time\n")
    trainer.rejoin(far)
    assert reader.wait() == 0 and len(reader.stdout.split()) == 5
