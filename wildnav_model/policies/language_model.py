"""WILD-Nav's language model with its LoRA adapters. It reads token ids, with image features inserted among them."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Self

import torch
from peft import LoraConfig, inject_adapter_in_model
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint
from transformers import AutoTokenizer

from wildnav_format.vocabulary import HISTORY_STEPS
from wildnav_model.data.batch import Observations
from wildnav_model.devices import DTYPES
from wildnav_model.policies.settings import WildNavSettings
from wildnav_model.policies.vlm import VlmFamily, load_vlm

QUERY = -1
"""Stands for <PLAN_QUERY>. It is outside the vocabulary, so no text can spell it and no model can generate it."""


class PromptTokenizer:
    """Turns prompts and rationales into token ids."""

    def __init__(self, settings: WildNavSettings, family: VlmFamily, folder: Path) -> None:
        self._decimals, self._closing = settings.decimals, family.closing
        self._with_special = AutoTokenizer.from_pretrained(folder).backend_tokenizer
        # A tokenizer that was saved after use remembers how it padded and cut.
        self._with_special.no_padding()
        self._with_special.no_truncation()
        # Without the added tokens, a text that holds the name of one stays text.
        self._plain = Tokenizer.from_str(json.dumps(json.loads(self._with_special.to_str()) | {"added_tokens": []}))
        self.end: int = self._with_special.token_to_id(family.end_token)
        self.image: int = self._with_special.token_to_id(family.image_token)
        self.start = (
            self._template(family.opening)
            + self.encode(settings.instruction)
            + self._template(family.image_placeholder() * HISTORY_STEPS)
        )
        """What every prompt begins with, images included."""

    def prompts(self, observations: Observations) -> list[list[int]]:
        # The history's last position is always 0,0.
        return [
            self.start + self._template(f"Past {self._points(past[:-1])} Goal {self._points([goal])}{self._closing}")
            for past, goal in zip(observations.history.tolist(), observations.goal.tolist(), strict=True)
        ]

    def encode(self, text: str) -> list[int]:
        return self._plain.encode(text, add_special_tokens=False).ids

    def decode(self, ids: list[int]) -> str:
        return self._plain.decode(ids)

    def allowed_tokens(self) -> list[int]:
        """The ids that a reply may hold: text, and its end."""
        return [
            *set(range(self._plain.get_vocab_size())) - set(self._with_special.get_added_tokens_decoder()),
            self.end,
        ]

    def _template(self, text: str) -> list[int]:
        return self._with_special.encode(text, add_special_tokens=False).ids

    def _points(self, points: list[list[float]]) -> str:
        return " ".join(f"{x:z.{self._decimals}f},{y:z.{self._decimals}f}" for x, y in points)


class LanguageModel(nn.Module):
    def __init__(self, settings: WildNavSettings, folder: Path) -> None:
        super().__init__()
        family, model = load_vlm(settings, folder)
        self.settings = settings
        self.tokenizer = PromptTokenizer(settings, family, folder)
        self.decoder, self.output = family.decoder(model), model.lm_head
        self.width: int = self.decoder.config.hidden_size
        if settings.layers:
            del self.decoder.layers[settings.layers :]
        self.requires_grad_(False).to(DTYPES.get(settings.frozen_precision, torch.float32))

        adapted = self.decoder.layers[-(settings.lora_layers or 0) :]
        self._adapt(adapted)
        # Of a real token's size, unlike the mean of them all, and with no meaning that it would have to unlearn.
        query = self.decoder.embed_tokens.weight[self.tokenizer.encode(" plan")].float().mean(dim=0)
        self.query = nn.Parameter(query, requires_grad=len(adapted) == len(self.decoder.layers))
        if settings.activation_checkpointing:
            self.decoder.activation_checkpointing_enable()

        is_image = torch.tensor(self.tokenizer.start) == self.tokenizer.image
        slots = is_image.nonzero()[:, 0]
        self.last_image_tokens: list[int] = slots.view(HISTORY_STEPS, -1)[-1].tolist()
        """Their indices in a sequence."""
        allowed_tokens = torch.zeros(self.output.out_features, dtype=torch.bool)
        allowed_tokens[self.tokenizer.allowed_tokens()] = True
        self.register_buffer("image_slots", slots, persistent=False)
        self.register_buffer("start_positions", family.positions(is_image), persistent=False)
        self.register_buffer("allowed_tokens", allowed_tokens, persistent=False)

    def forward(self, sequences: list[list[int]], features: Tensor) -> Tensor:
        """Returns the final, normalised states, as (sequences, tokens, width). Each sequence begins with a prompt."""
        # Padding on the right needs no mask, since nothing looks ahead.
        embedded = pad_sequence(self._embed(sequences, features), batch_first=True)
        positions = self._positions(torch.arange(embedded.shape[1], device=embedded.device).expand(len(embedded), -1))
        return self.decoder(inputs_embeds=embedded, position_ids=positions, use_cache=False).last_hidden_state

    def language_loss(self, states: Tensor, targets: list[int]) -> Tensor:
        """The mean cross-entropy of the tokens that follow these states."""

        def loss(states: Tensor) -> Tensor:
            return cross_entropy(self.output(states).float(), torch.tensor(targets, device=states.device))

        # Qwen's logits take a megabyte a token.
        return checkpoint(loss, states, use_reentrant=False) if self.settings.activation_checkpointing else loss(states)

    @torch.no_grad()
    def generate(self, prompts: list[list[int]], features: Tensor) -> list[list[int]]:
        """Greedy replies without their end token, cut at `max_rationale_tokens`."""
        end = self.tokenizer.end
        # On the left: Qwen's recurrent layers cannot skip padding in the middle.
        embedded = pad_sequence(self._embed(prompts, features), batch_first=True, padding_side="left")
        lengths = torch.tensor([len(prompt) for prompt in prompts], device=embedded.device)[:, None]
        indices = torch.arange(-embedded.shape[1], 0, device=embedded.device) + lengths
        ended = torch.zeros_like(lengths, dtype=torch.bool)
        generated: list[Tensor] = []
        cache = None
        while len(generated) < self.settings.max_rationale_tokens and not ended.all():
            result = self.decoder(
                inputs_embeds=embedded,
                position_ids=self._positions(indices[:, -embedded.shape[1] :].clamp(min=0)),
                attention_mask=indices >= 0,
                cache=cache,
                use_cache=True,
            )
            logits = self.output(result.last_hidden_state[:, -1:]).masked_fill(~self.allowed_tokens, -torch.inf)
            generated.append(logits.argmax(dim=-1))
            ended |= generated[-1] == end
            cache, embedded = result.cache, self.decoder.embed_tokens(generated[-1])
            indices = torch.cat([indices, indices[:, -1:] + 1], dim=1)
        return [reply[: [*reply, end].index(end)] for reply in torch.cat(generated, dim=1).tolist()]

    def _adapt(self, layers: nn.ModuleList) -> None:
        chosen = {module for module in layers.modules() if isinstance(module, nn.Linear)}
        names = [name for name, module in self.decoder.named_modules() if module in chosen]
        lora = LoraConfig(r=self.settings.lora_rank, lora_alpha=self.settings.lora_alpha, target_modules=names)
        inject_adapter_in_model(lora, self.decoder)
        for parameter in self.decoder.parameters():
            if parameter.requires_grad:
                parameter.data = parameter.data.float()

    def _embed(self, sequences: list[list[int]], features: Tensor) -> list[Tensor]:
        rows = []
        for sequence, images in zip(sequences, features, strict=True):
            ids = torch.tensor(sequence, device=features.device)
            row = self.decoder.embed_tokens(ids.clamp(min=0))
            row = row.index_copy(0, self.image_slots, images.flatten(0, 1).to(row.dtype))
            rows.append(torch.where(ids[:, None] == QUERY, self.query.to(row.dtype), row))
        return rows

    def _positions(self, indices: Tensor) -> Tensor:
        """From indices in unpadded sequences to rotary positions."""
        last = self.start_positions.shape[-1] - 1
        return self.start_positions[..., indices.clamp(max=last)] + (indices - last).clamp(min=0)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Keeps the rotary frequencies exact when DeepSpeed casts the module, or training and use would differ."""
        rotary = self.decoder.rotary_emb
        exact = rotary.inv_freq
        super()._apply(fn, recurse)
        rotary.inv_freq = exact.to(rotary.inv_freq.device)
        return self
