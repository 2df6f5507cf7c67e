"""Each routing rule's equations on stored votes, and the residual encoder's, in plain PyTorch.

`TRANSCRIPTIONS[name](layer, children, batch=None, num_graphs=None)` computes what a layer with that
rule does, from its parameters and settings alone. It takes a `DenseCapsules` with children
`[B, I, in_dim]`, or a `GraphCapsules` or `CoordinateCapsules` with nodes `[N, K, in_dim]`, `batch`
and `num_graphs`. The tests compare values and gradients with these, and the benchmarks times.
"""

import functools
import math

import torch
import torch.nn.functional as F


class Dense:
    """Votes `[B, I, J, D]`."""

    def __init__(self, layer, children):
        weight = layer.weight.to(children.dtype)
        self.repeats = children.shape[1] // len(weight)
        self.children = children
        self.votes = torch.einsum("bik,ijkd->bijd", children, self.per_child(weight))

    def per_child(self, of_types):
        return of_types if self.repeats == 1 else torch.cat([of_types] * self.repeats)

    def total(self, terms):
        return terms.sum(1)

    def spread(self, of_parents):
        return of_parents.unsqueeze(1)


class Ragged:
    """Votes `[N, K, J, D]` of the nodes of several graphs."""

    def __init__(self, layer, children, batch, num_graphs):
        weight = layer.weight.to(children.dtype)
        if hasattr(layer, "coordinate_weight"):
            voters, position = children[:, :-1], children[:, -1:]
            votes = torch.einsum("nki,kjid->nkjd", voters, weight)
            where = torch.einsum("nki,jid->nkjd", position, layer.coordinate_weight.to(weight))
            self.votes = torch.cat([votes, where.expand(-1, len(weight), -1, -1)], -1)
            self.children = torch.cat([voters, position.expand_as(voters)], -1)
        else:
            self.votes = torch.einsum("nki,kjid->nkjd", children, weight)
            self.children = children
        self.batch, self.num_graphs = batch, num_graphs
        sizes = batch.bincount(minlength=num_graphs).clamp(min=1).view(-1, 1, 1)
        self.divisor = {"mean": sizes, "sqrt": sizes.double().sqrt().to(weight), "sum": 1}[
            layer.reduce
        ]

    def per_child(self, of_types):
        return of_types

    def total(self, terms):
        of_nodes = terms.sum(1)
        sums = of_nodes.new_zeros(self.num_graphs, *of_nodes.shape[1:])
        return sums.index_add(0, self.batch, of_nodes) / self.divisor

    def spread(self, of_parents):
        return of_parents.index_select(0, self.batch).unsqueeze(1)


def squash(s):
    length = s.norm(dim=-1, keepdim=True)
    return s * length / (1 + length**2)


def dynamic(rule, sets, softmax=lambda logits: logits.softmax(2)):
    """Sabour et al. 2017, procedure 1."""
    constant = sets.votes.detach() if rule.detach else sets.votes
    logits = constant.new_zeros(constant.shape[:3])
    for _ in range(rule.iterations - 1):
        parents = squash(sets.total(softmax(logits).unsqueeze(-1) * constant))
        logits = logits + (constant * sets.spread(parents)).sum(-1)
    return squash(sets.total(softmax(logits).unsqueeze(-1) * sets.votes))


def leaky(rule, sets):
    """The same, with one more logit that stays zero."""
    return dynamic(rule, sets, lambda logits: F.pad(logits, (0, 1)).softmax(2)[..., :-1])


def kmeans(rule, sets):
    """Ren and Lu 2018."""
    directions = F.normalize(sets.votes, dim=-1, eps=1e-6)
    centres = sets.total(sets.votes) / sets.votes.shape[2]
    for _ in range(rule.iterations):
        cosines = (directions * sets.spread(F.normalize(centres, dim=-1, eps=1e-6))).sum(-1)
        centres = sets.total(cosines.softmax(2).unsqueeze(-1) * sets.votes)
    return squash(centres)


def self_attention(rule, sets):
    """Mazzia et al. 2021. Each row of the attention matrix is summed without being stored."""
    votes = sets.votes
    scores = (votes * sets.spread(sets.total(votes))).sum(-1) / math.sqrt(votes.shape[-1])
    couplings = scores.softmax(2) + sets.per_child(rule.priors)
    sums = sets.total(couplings.unsqueeze(-1) * votes)
    return (1 - torch.exp(-sums.norm(dim=-1, keepdim=True))) * F.normalize(sums, dim=-1)


def em(rule, sets):
    """Hinton et al. 2018, procedure 1."""
    votes = sets.votes
    parents, dim = votes.shape[2:]
    child_activations = sets.children.norm(dim=-1).clamp(max=1)[..., None, None]
    beta_a, beta_u = rule.beta_a.unsqueeze(-1), rule.beta_u.unsqueeze(-1)
    assignments = votes.new_full((*votes.shape[:3], 1), 1 / parents)
    for iteration in range(1, rule.iterations + 1):
        weights = assignments * child_activations
        mass = sets.total(weights).clamp(min=1e-15)
        means = sets.total(weights * votes) / mass
        squared = (votes - sets.spread(means)) ** 2
        variances = sets.total(weights * squared) / mass + rule.min_variance
        costs = ((beta_u + variances.sqrt().log()) * mass).sum(-1, keepdim=True)
        if rule.normalise:
            costs = costs / (dim * mass.mean(1, keepdim=True))
        logits = rule.inverse_temperature * iteration / rule.iterations * (beta_a - costs)
        if iteration < rule.iterations:
            peaks = -(2 * math.pi * variances).log().sum(-1, keepdim=True) / 2
            exponents = (squared * sets.spread(0.5 / variances)).sum(-1, keepdim=True)
            joint = sets.spread(F.logsigmoid(logits) + peaks) - exponents
            assignments = joint.squeeze(-1).softmax(2).unsqueeze(-1) + 1e-8
    return logits.sigmoid() * F.normalize(means, dim=-1, eps=1e-3)


def learned(rule, sets):
    couplings = sets.per_child(rule.logits.softmax(1))
    return squash(sets.total(couplings.unsqueeze(-1) * sets.votes))


def uniform(rule, sets):
    return squash(sets.total(sets.votes) / sets.votes.shape[2])


def transcribe(equations, layer, children, batch=None, num_graphs=None):
    sets = Dense(layer, children) if batch is None else Ragged(layer, children, batch, num_graphs)
    return equations(layer.routing, sets)


TRANSCRIPTIONS = {
    equations.__name__.replace("_", "-"): functools.partial(transcribe, equations)
    for equations in (dynamic, leaky, kmeans, self_attention, em, learned, uniform)
}


def residual(stack, x, edge_index):
    """What a `ResidualStack` does on undirected graphs whose edges carry nothing."""
    source, target = edge_index
    scale = (6 / torch.bincount(target, minlength=len(x)).clamp(min=6)).sqrt().unsqueeze(1)
    h = stack.first(x)
    for layer in stack.layers:
        sums = scale * torch.zeros_like(h).index_add(0, target, (scale * h).index_select(0, source))
        h = h + layer.output(layer.norm(layer.hidden(torch.cat([h, sums], 1))).relu())
    return stack.last(h)
