"""Beam search over a batch of images, each searched as if it were alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from relray.models.caption_networks import CaptionNetwork, Sight

BOUNDARY, UNKNOWN = range(2)  # a caption starts from BOUNDARY and ends with it
RESERVED_WORDS = ("<boundary>", "<unk>")

# A sentence that ends with one of these was cut off. They are also the words that may recur.
FUNCTION_WORDS = frozenset(
    "a an the and or but of to in on at by for from with into onto near next as while that which "  # noqa: SIM905
    "who is are has have its his their some very".split()
)


@dataclass(frozen=True, kw_only=True)
class BeamSettings:
    beams: int = 3
    max_words: int = 20
    length_exponent: float = 0.7  # captions compete by log-probability / length ** this
    repeat_penalty: float = 2.0  # taken from the log-probability of a content word said again


class BeamSearch:
    def __init__(self, words: Sequence[str], settings: BeamSettings) -> None:
        self.words = words
        self.settings = settings
        self.is_content = torch.tensor([word not in FUNCTION_WORDS for word in words])
        self.is_content[BOUNDARY] = False

    @torch.inference_mode()
    def __call__(self, network: CaptionNetwork, sight: Sight) -> list[tuple[str, float]]:
        """Each image's caption, and the geometric mean of its words' probabilities."""
        beams, max_words = self.settings.beams, self.settings.max_words
        device, count = sight.features.device, len(sight.features)
        is_content = self.is_content.to(device)
        context = tuple(part.repeat_interleave(beams, dim=0) for part in network.encode(sight))
        first_beam = torch.arange(count, device=device) * beams

        said = torch.full((count * beams, max_words + 1), BOUNDARY, device=device)
        totals = torch.full((count, beams), -torch.inf, device=device)  # log-probabilities
        totals[:, 0] = 0
        best = said[first_beam]
        best_merit = best_mean = torch.full((count,), -torch.inf, device=device)
        state = None

        for length in range(1, max_words + 2):  # counts the closing BOUNDARY
            output, state = network.decode(said[:, length - 1 : length], context, state)
            scores = network.logits(output[:, 0]).log_softmax(-1)
            self._discourage(scores, said[:, :length], is_content)
            scores = scores.view(count, beams, -1) + totals[..., None]

            # Every beam may end here, at the price that the network puts on ending.
            total, beam = scores[..., BOUNDARY].max(dim=1)
            merit = total / length**self.settings.length_exponent
            better = merit > best_merit
            best = torch.where(better[:, None], said[first_beam + beam], best)
            best_mean = torch.where(better, total / length, best_mean)
            best_merit = torch.maximum(merit, best_merit)

            scores[..., BOUNDARY] = -torch.inf
            if length == max_words:  # the last word must be one that can end a sentence
                scores.masked_fill_(~is_content, -torch.inf)
            totals, choices = scores.flatten(1).topk(beams)
            # An image stops by its own scores, however long its batch mates go on.
            hope = totals[:, 0] / (length + 2) ** self.settings.length_exponent
            stopped = hope <= best_merit
            if length > max_words or stopped.all():
                break
            totals = totals.masked_fill(stopped[:, None], -torch.inf)
            parents = (first_beam[:, None] + choices // len(self.words)).flatten()
            said, state = said[parents], (state[0][:, parents], state[1][:, parents])
            said[:, length] = choices.flatten() % len(self.words)

        captions = [" ".join(self.words[n] for n in row if n != BOUNDARY) for row in best.tolist()]
        return list(zip(captions, best_mean.exp().tolist(), strict=True))

    def _discourage(self, scores: Tensor, said: Tensor, is_content: Tensor) -> None:
        """Lowers the scores [rows, words] of what would make `said` [rows, T] loop or break off."""
        last, followers = said[:, -1:], said[:, 1:]
        repeats_pair = said[:, :-1] == last
        repeats_triple = repeats_pair & (said.roll(1, dims=1)[:, :-1] == said[:, -2:-1])
        repeats_triple[:, :1] = False  # the roll wrapped around
        loops = (repeats_pair & is_content[followers]) | repeats_triple | (followers == last)
        penalties = is_content[followers].float() * self.settings.repeat_penalty
        scores.scatter_add_(1, followers, -penalties.masked_fill(loops, torch.inf))
        scores[:, UNKNOWN] = -torch.inf
        scores[:, BOUNDARY].masked_fill_(~is_content[last[:, 0]], -torch.inf)
