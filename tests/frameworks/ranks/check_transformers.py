import pytest
import torch
import transformers
from transformers import Trainer, TrainingArguments

import millrace
import millrace.torch
from tests.frameworks.ranks import job
from tests.frameworks.ranks.job import BATCH, RECORDS, STEPS, expected


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.trained = []

    def forward(self, id, image=None, label=None, labels=None):
        if self.training:
            self.trained.append(id.tolist())
        return {"loss": (self.weight + id).mean(), "logits": id}


def trainer(name, data, kind=Trainer, model=None, collator=None, **options):
    options = {
        "per_device_train_batch_size": BATCH,
        "per_device_eval_batch_size": BATCH,
        "num_train_epochs": 2,
        "save_strategy": "no",
        "label_names": None if model else ["id"],
        **options,
    }
    quiet = {"report_to": [], "disable_tqdm": True, "dataloader_pin_memory": False}
    arguments = TrainingArguments(job.folder(name), use_cpu=True, **quiet, **options)
    return kind(model or Model(), arguments, data_collator=collator, train_dataset=data)


def trained(trainer, **options):
    trainer.train(**options)
    return trainer.model.trained


class GivenLoader(Trainer):
    def get_train_dataloader(self):
        return self.accelerator.prepare(self.train_dataset)


def first(batches):
    return batches[0]


def stack(records):
    return {"id": torch.stack([record["id"] for record in records])}


WAYS = {
    "loader": ("loader", {"per_device_train_batch_size": 8}),
    "adapter": ("adapter", {}),
    "workers": ("adapter", {"dataloader_num_workers": 2}),
    "own collator": ("adapter", {"collator": stack, "remove_unused_columns": False}),
    "whole batches": ("adapter", {"collator": first, "per_device_train_batch_size": 1}),
    "subclass": ("loader", {"kind": GivenLoader}),
    "subclass with workers": ("adapter+2", {"kind": GivenLoader}),
}


@pytest.mark.parametrize("way", WAYS)
def test_training_sees_every_record_once_and_resumes_exactly(way):
    kind, options = WAYS[way]
    options = options | {"num_train_epochs": 3, "save_strategy": "steps", "save_steps": 1}
    whole = expected(0) + expected(1) + expected(2)
    assert trained(trainer(way, job.loader(kind), **options)) == whole
    for step in (STEPS, STEPS + 3):
        resumed = trainer(way, job.loader(kind), **options | {"save_strategy": "no"})
        resumed.accelerator.wait_for_everyone()
        checkpoint = str(job.folder(way) / f"checkpoint-{step}")
        assert trained(resumed, resume_from_checkpoint=checkpoint) == whole[step:]


def test_the_trainers_batch_size_is_the_adapters():
    options = {"per_device_train_batch_size": 17, "gradient_accumulation_steps": 2}
    got = trained(trainer("sized", job.loader("adapter"), **options))
    assert got == expected(0, 17) + expected(1, 17)


def test_the_trainer_counts_records_and_can_drop_the_last_step():
    dropping = trainer("dropped", job.loader("loader"), dataloader_drop_last=True)
    assert dropping.num_examples(dropping.get_train_dataloader()) == RECORDS
    assert trained(dropping) == expected(0)[:-1] + expected(1)[:-1]


@pytest.mark.parametrize("kind", ["loader", "adapter"])
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("size", [BATCH, 17])
def test_evaluation_scores_every_record_once(kind, workers, size):
    options = {"dataloader_num_workers": workers, "per_device_eval_batch_size": size}
    evaluator, data = trainer("scored", None, **options), job.loader(kind, batch_size=size)
    for _ in range(2):
        result = evaluator.predict(data)
        assert sorted(result.predictions.tolist()) == list(range(RECORDS))
        assert result.metrics["test_loss"] == pytest.approx((RECORDS - 1) / 2)


def test_evaluating_on_the_training_data_takes_nothing_from_it():
    data = job.loader("adapter")
    both = trainer("both", data, num_train_epochs=1, eval_steps=4)
    both.eval_dataset, both.args.eval_strategy = data, "steps"
    assert trained(both) == expected(0)
    assert any("eval_loss" in entry for entry in both.state.log_history)


def test_a_users_own_dataset_is_sharded_once():
    own = trainer("own", job.Own(job.dataset(), by_record=True), num_train_epochs=1)
    assert set(job.on_all_ranks(trained(own))) == set(range(RECORDS))


def test_a_language_model_gets_through_a_step_that_leaves_a_rank_nothing():
    tokens = millrace.Fixed("int64", 4, key="image")
    features = {"input_ids": tokens, "labels": tokens}
    data = millrace.torch.loader(job.dataset(features=features, batch_size=17))
    config = transformers.GPT2Config(vocab_size=256, n_embd=8, n_layer=1, n_head=1)
    language = trainer("language", data, model=transformers.GPT2LMHeadModel(config))
    language.train()
    assert language.state.global_step == 2 * len(data)
    assert all(weights.isfinite().all() for weights in language.model.parameters())
    assert len(language.predict(data).predictions) == RECORDS
