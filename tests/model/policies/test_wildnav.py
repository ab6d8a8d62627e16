from dataclasses import replace

import pyarrow.parquet as pq
import pytest
import torch
from torch.testing import assert_close

from tests.model.policies import tiny_wildnav
from wildnav_model.policies.baselines import arc_to_goal

both_variants = pytest.mark.parametrize("variant", ["inst", "think"])


def gradients(policy, *batches):
    policy.zero_grad()
    total = sum(len(batch.goal) for batch in batches)
    for batch in batches:
        (policy(batch)["loss"] * len(batch.goal) / total).backward()
    return {name: parameter.grad.clone() for name, parameter in tiny_wildnav.trained(policy).items()}


@both_variants
def test_a_tiny_qwen_overfits_a_batch(qwen, variant):
    policy, batch = tiny_wildnav.policy(qwen, variant=variant, trajectory_weight=0.1).train(), tiny_wildnav.batch()
    frozen = {name: value.clone() for name, value in policy.named_parameters() if not value.requires_grad}
    optimizer = torch.optim.Adam(tiny_wildnav.trained(policy).values(), lr=6e-3, betas=(0.8, 0.9), fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 100)
    for _ in range(schedule.T_max):
        optimizer.zero_grad()
        policy(batch)["loss"].backward()
        optimizer.step()
        schedule.step()
    plans = policy.eval().plan(batch)
    assert_close(plans.waypoints, batch.future, atol=0.1, rtol=0)
    assert torch.equal(plans.meta_action, batch.meta_action)
    assert plans.rationales == (batch.rationales if variant == "think" else None)
    assert all(torch.equal(policy.get_parameter(name), value) for name, value in frozen.items())
    # These replies end at different steps, which random ones never do.
    assert_close(policy.plan(tiny_wildnav.rows(batch, slice(2, 3))).waypoints, plans.waypoints[2:], atol=1e-4, rtol=0)


@both_variants
@torch.no_grad()
def test_only_think_sees_the_rationale(backbone, variant):
    policy, batch = tiny_wildnav.policy(backbone, variant=variant), tiny_wildnav.batch()
    first, second = policy(batch), policy(replace(batch, rationales=["Turn back", "?", "Wait here"]))
    assert first["language"] != second["language"]
    change = abs(first["trajectory"] - second["trajectory"]) + abs(first["meta_action"] - second["meta_action"])
    assert change > 1e-3 if variant == "think" else change < 1e-5


@both_variants
@torch.no_grad()
def test_a_plan_is_what_training_would_score_and_ignores_the_true_rationale(qwen, variant):
    policy, batch = tiny_wildnav.policy(qwen, variant=variant), tiny_wildnav.batch()
    # Random bytes are not text, and would not come back from it.
    policy.language.allowed_tokens[:] = False
    policy.language.allowed_tokens[policy.tokenizer.encode("abcdefgh")] = True
    plans = policy.plan(batch)
    planned = replace(batch, future=plans.waypoints, rationales=plans.rationales or batch.rationales)
    assert policy(planned)["trajectory"] < 1e-9
    assert torch.equal(policy.plan(replace(batch, rationales=["x"] * 3)).waypoints, plans.waypoints)
    if variant == "think":
        assert [len(rationale) for rationale in plans.rationales] == [policy.settings.max_rationale_tokens] * 3


@both_variants
def test_batching_and_padding_change_no_prediction(backbone, variant):
    policy, batch = tiny_wildnav.policy(backbone, variant=variant), tiny_wildnav.batch()
    assert len({len(prompt) for prompt in policy.tokenizer.prompts(batch)}) == 3
    together, alone = (
        policy.plan(batch),
        [policy.plan(tiny_wildnav.rows(batch, slice(row, row + 1))) for row in range(3)],
    )
    assert_close(together.waypoints, torch.cat([plans.waypoints for plans in alone]), atol=1e-5, rtol=0)
    assert torch.equal(together.meta_action, torch.cat([plans.meta_action for plans in alone]))
    if variant == "think":
        assert together.rationales == [plans.rationales[0] for plans in alone]


@both_variants
def test_splitting_a_batch_or_checkpointing_changes_no_gradient(backbone, variant):
    batch = replace(tiny_wildnav.batch(), rationales=["Left.", None, "Longer than twelve tokens"])
    whole = gradients(tiny_wildnav.policy(backbone, variant=variant).train(), batch)
    sparing = tiny_wildnav.policy(backbone, variant=variant, activation_checkpointing=True).train()
    assert_close(
        gradients(sparing, tiny_wildnav.rows(batch, slice(1)), tiny_wildnav.rows(batch, slice(1, 3))),
        whole,
        atol=1e-4,
        rtol=1e-3,
    )


def test_for_inst_a_missing_rationale_masks_only_the_language_loss(qwen):
    policy, batch = (
        tiny_wildnav.policy(qwen, **tiny_wildnav.SHORTCUTS),
        replace(tiny_wildnav.batch(), rationales=[None] * 3),
    )
    losses = policy(batch)
    assert losses["language"] == 0 and losses["trajectory"] > 0 and losses["meta_action"] > 0
    # Data parallelism waits for every parameter's gradient.
    assert all(gradient.isfinite().all() for gradient in gradients(policy, batch).values())


def test_think_learns_nothing_from_an_episode_without_a_rationale(qwen):
    policy = tiny_wildnav.policy(qwen, variant="think", **tiny_wildnav.SHORTCUTS)
    batch = replace(tiny_wildnav.batch(), rationales=["Left.", None, None])
    alone = {name: gradient / 3 for name, gradient in gradients(policy, tiny_wildnav.rows(batch, slice(1))).items()}
    assert_close(gradients(policy, batch), alone, atol=1e-4, rtol=1e-3)
    assert not any(gradient.any() for gradient in gradients(policy, tiny_wildnav.rows(batch, slice(1, 3))).values())


@both_variants
def test_a_datasets_action_label_is_neither_taught_as_text_nor_read_by_the_query(qwen, walks, variant):
    row = pq.read_table(walks / "episodes" / "val").to_pylist()[0]
    assert row["meta_action"] in row["rationale_text"]
    policy, read = tiny_wildnav.policy(qwen, variant=variant, max_rationale_tokens=2000), []
    policy.language.register_forward_pre_hook(lambda _, args: read.extend(args[0]))
    policy(replace(tiny_wildnav.rows(tiny_wildnav.batch(), slice(1)), rationales=[row["rationale_text"]]))
    text = policy.tokenizer.decode([token for token in read[0] if token >= 0])
    assert text.endswith(row["rationale"]["planning"]["text"])
    assert row["meta_action"] not in text


@torch.no_grad()
def test_the_losses_are_the_papers_and_weighted(qwen):
    policy = tiny_wildnav.policy(qwen, language_weight=2, meta_action_weight=3, trajectory_weight=5)
    batch = replace(tiny_wildnav.batch(), future=policy.plan(tiny_wildnav.batch()).waypoints + torch.tensor([3.0, 4]))
    losses = policy(batch)
    assert losses["trajectory"] == pytest.approx(25, abs=1e-3)
    assert_close(losses["loss"], 2 * losses["language"] + 3 * losses["meta_action"] + 5 * losses["trajectory"])
    shapes = [tuple(parameter.shape) for parameter in policy.head_parameters() if parameter.ndim == 2]
    assert shapes == [(3, 32), (512, 32), (512, 512), (512, 512), (10, 512)]


@both_variants
def test_the_language_loss_covers_the_rationale_and_its_true_end_only(qwen, variant):
    policy, scored = tiny_wildnav.policy(qwen, variant=variant, max_rationale_tokens=4), []
    policy.language.language_loss = lambda states, following: scored.append(following) or states.sum()
    policy(replace(tiny_wildnav.batch(), rationales=["Stop", "Go on", None]))
    assert scored == [[*policy.tokenizer.encode("Stop"), policy.tokenizer.end], policy.tokenizer.encode("Go o")]


@torch.no_grad()
def test_the_share_with_a_language_loss_goes_by_the_episodes_id(backbone_of):
    policy, one = (
        tiny_wildnav.policy(backbone_of("smolvlm"), rationale_share=0.25),
        tiny_wildnav.rows(tiny_wildnav.batch(), slice(1)),
    )
    taught = [bool(policy(replace(one, episode_ids=[f"e{number % 40}"]))["language"]) for number in range(80)]
    assert taught[:40] == taught[40:]
    assert 5 <= sum(taught[:40]) <= 15


def test_lora_reaches_every_linear_layer_and_the_query_is_trained(backbone):
    policy = tiny_wildnav.policy(backbone)
    linear = [name for name, module in policy.language.decoder.named_modules() if isinstance(module, torch.nn.Linear)]
    assert linear and all(name.endswith("base_layer") or ".lora_" in name for name in linear)
    assert gradients(policy, tiny_wildnav.batch())["language.query"].any()


def test_the_backward_pass_stops_below_the_adapted_layers(backbone):
    policy, needs_gradient = tiny_wildnav.policy(backbone, lora_layers=1).train(), []
    for layer in policy.language.decoder.layers:
        layer.register_forward_hook(lambda _, __, states: needs_gradient.append(states.requires_grad))
    gradients(policy, tiny_wildnav.batch())
    assert needs_gradient == [False, True]


def test_a_correction_starts_at_its_formula_and_counts_in_steps(qwen):
    policy, batch = tiny_wildnav.policy(qwen, layers=1, **tiny_wildnav.SHORTCUTS), tiny_wildnav.batch()
    formula = arc_to_goal(batch.history, batch.goal, "far")
    assert torch.equal(policy.plan(batch).waypoints, formula)
    torch.nn.init.ones_(policy.expert.trajectory[-1].bias)
    assert_close((policy.plan(batch).waypoints - formula)[:, 0, 0], torch.tensor([1.04**0.5, 6, 0.7]))


@pytest.mark.parametrize("way", ["cast", "autocast"])
def test_fp16_gives_float32_results_near_the_exact_ones(backbone, way):
    batch = tiny_wildnav.batch()
    exact, policy = tiny_wildnav.policy(backbone), tiny_wildnav.policy(backbone, frozen_precision="fp16")
    assert {value.dtype for value in tiny_wildnav.trained(policy).values()} == {torch.float32}
    assert {value.dtype for value in policy.parameters() if not value.requires_grad} == {torch.float16}
    if way == "cast":
        policy.half()
    with torch.autocast("cpu", torch.float16, enabled=way == "autocast"):
        losses, plans = policy(batch), policy.plan(batch)
    losses["loss"].backward()
    assert_close(losses, exact(batch), atol=0.02, rtol=0)
    assert_close(plans.waypoints, exact.plan(batch).waypoints, atol=0.01, rtol=0)
    assert torch.equal(policy.language.decoder.rotary_emb.inv_freq, exact.language.decoder.rotary_emb.inv_freq)
