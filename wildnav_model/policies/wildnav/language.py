"""The language model with its adapters. It reads token ids, with the pictures' features set in among them."""

from collections.abc import Callable
from pathlib import Path
from typing import Self

import torch
from peft import LoraConfig, inject_adapter_in_model
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from wildnav_format.vocabulary import HISTORY_STEPS
from wildnav_model.policies.wildnav.checkpoint import load
from wildnav_model.policies.wildnav.settings import WildNavSettings
from wildnav_model.policies.wildnav.wording import QUERY, Wording
from wildnav_model.precision import DTYPES


class LanguageModel(nn.Module):
    def __init__(self, settings: WildNavSettings, folder: Path) -> None:
        super().__init__()
        family, model = load(settings, folder)
        self.settings = settings
        self.wording = Wording(settings, family, folder)
        self.decoder, self.output = family.decoder(model), model.lm_head
        self.width: int = self.decoder.config.hidden_size
        if settings.layers:
            del self.decoder.layers[settings.layers :]
        self.requires_grad_(False).to(DTYPES.get(settings.frozen_precision, torch.float32))

        adapted = self.decoder.layers[-(settings.lora_layers or 0) :]
        self._adapt(adapted)
        # Of a real token's size, unlike the mean of them all, and with no meaning that it would have to unlearn.
        query = self.decoder.embed_tokens.weight[self.wording.encode(" plan")].float().mean(dim=0)
        self.query = nn.Parameter(query, requires_grad=len(adapted) == len(self.decoder.layers))
        if settings.activation_checkpointing:
            self.decoder.activation_checkpointing_enable()

        is_picture = torch.tensor(self.wording.start) == self.wording.picture
        slots = is_picture.nonzero()[:, 0]
        self.newest_picture: list[int] = slots.view(HISTORY_STEPS, -1)[-1].tolist()
        """The places of its tokens."""
        speakable = torch.zeros(self.output.out_features, dtype=torch.bool)
        speakable[self.wording.speakable()] = True
        self.register_buffer("picture_slots", slots, persistent=False)
        self.register_buffer("start_positions", family.positions(is_picture), persistent=False)
        self.register_buffer("speakable", speakable, persistent=False)

    def forward(self, sequences: list[list[int]], features: Tensor) -> Tensor:
        """(sequences, tokens, width): the final, normalised states. Each sequence begins with a prompt."""
        # Padding on the right needs no mask, since nothing looks ahead.
        embedded = pad_sequence(self._embed(sequences, features), batch_first=True)
        positions = self._positions(torch.arange(embedded.shape[1], device=embedded.device).expand(len(embedded), -1))
        return self.decoder(inputs_embeds=embedded, position_ids=positions, use_cache=False).last_hidden_state

    def surprise(self, states: Tensor, following: list[int]) -> Tensor:
        """The mean cross-entropy of the tokens that follow these states."""

        def loss(states: Tensor) -> Tensor:
            return cross_entropy(self.output(states).float(), torch.tensor(following, device=states.device))

        # Qwen's logits take a megabyte a token.
        return checkpoint(loss, states, use_reentrant=False) if self.settings.activation_checkpointing else loss(states)

    @torch.no_grad()
    def generate(self, prompts: list[list[int]], features: Tensor) -> list[list[int]]:
        """Greedy replies without their end token, cut at `max_rationale_tokens`."""
        end = self.wording.end
        # On the left: Qwen's recurrent layers cannot skip padding in the middle.
        embedded = pad_sequence(self._embed(prompts, features), batch_first=True, padding_side="left")
        lengths = torch.tensor([len(prompt) for prompt in prompts], device=embedded.device)[:, None]
        places = torch.arange(-embedded.shape[1], 0, device=embedded.device) + lengths
        ended = torch.zeros_like(lengths, dtype=torch.bool)
        said: list[Tensor] = []
        cache = None
        while len(said) < self.settings.max_rationale_tokens and not ended.all():
            result = self.decoder(
                inputs_embeds=embedded,
                position_ids=self._positions(places[:, -embedded.shape[1] :].clamp(min=0)),
                attention_mask=places >= 0,
                cache=cache,
                use_cache=True,
            )
            logits = self.output(result.last_hidden_state[:, -1:]).masked_fill(~self.speakable, -torch.inf)
            said.append(logits.argmax(dim=-1))
            ended |= said[-1] == end
            cache, embedded = result.cache, self.decoder.embed_tokens(said[-1])
            places = torch.cat([places, places[:, -1:] + 1], dim=1)
        return [reply[: [*reply, end].index(end)] for reply in torch.cat(said, dim=1).tolist()]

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
        for sequence, pictures in zip(sequences, features, strict=True):
            ids = torch.tensor(sequence, device=features.device)
            row = self.decoder.embed_tokens(ids.clamp(min=0))
            row = row.index_copy(0, self.picture_slots, pictures.flatten(0, 1).to(row.dtype))
            rows.append(torch.where(ids[:, None] == QUERY, self.query.to(row.dtype), row))
        return rows

    def _positions(self, places: Tensor) -> Tensor:
        """From places in unpadded sequences to rotary positions."""
        last = self.start_positions.shape[-1] - 1
        return self.start_positions[..., places.clamp(max=last)] + (places - last).clamp(min=0)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Keeps the rotary frequencies exact when DeepSpeed casts the module, or training and use would differ."""
        rotary = self.decoder.rotary_emb
        exact = rotary.inv_freq
        super()._apply(fn, recurse)
        rotary.inv_freq = exact.to(rotary.inv_freq.device)
        return self
