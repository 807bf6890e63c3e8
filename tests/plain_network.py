"""MS-TCN++ written the usual way, with `nn.Conv1d` and padding. It shares no code with the package.

Every back end is checked against it, and the benchmarks time it. Its parameter names are MS-TCN++'s.
"""

import torch
from torch import nn
from torch.nn import functional as F


class Bounded(nn.Conv1d):
    def __init__(self, channels, dilation, w_max):
        super().__init__(channels, channels, 3, dilation=dilation)
        ahead = dilation if w_max is None else min(w_max, dilation)
        self.sides = (2 * dilation - ahead, ahead)

    def forward(self, x):
        return super().forward(F.pad(x, self.sides))


class Generator(nn.Module):
    def __init__(self, inputs, channels, classes, bounds, dropout):
        super().__init__()
        last = len(bounds) - 1
        self.conv_1x1_in = nn.Conv1d(inputs, channels, 1)
        self.conv_dilated_1 = nn.ModuleList(Bounded(channels, 2 ** (last - i), w) for i, w in enumerate(bounds))
        self.conv_dilated_2 = nn.ModuleList(Bounded(channels, 2**i, w) for i, w in enumerate(bounds))
        self.conv_fusion = nn.ModuleList(nn.Conv1d(2 * channels, channels, 1) for _ in bounds)
        self.conv_out = nn.Conv1d(channels, classes, 1)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x):
        x = self.conv_1x1_in(x)
        for wide, narrow, fuse in zip(self.conv_dilated_1, self.conv_dilated_2, self.conv_fusion, strict=True):
            x = x + self.dropout(F.relu(fuse(torch.cat([wide(x), narrow(x)], 1))))
        return self.conv_out(x)


class Residual(nn.Module):
    def __init__(self, channels, dilation, w_max, dropout):
        super().__init__()
        self.conv_dilated = Bounded(channels, dilation, w_max)
        self.conv_1x1 = nn.Conv1d(channels, channels, 1)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x):
        return x + self.dropout(self.conv_1x1(F.relu(self.conv_dilated(x))))


class Refinement(nn.Module):
    def __init__(self, channels, classes, bounds, dropout):
        super().__init__()
        self.conv_1x1 = nn.Conv1d(classes, channels, 1)
        self.layers = nn.Sequential(*(Residual(channels, 2**i, w, dropout) for i, w in enumerate(bounds)))
        self.conv_out = nn.Conv1d(channels, classes, 1)

    def forward(self, x):
        return self.conv_out(self.layers(self.conv_1x1(x)))


class PlainNetwork(nn.Module):
    def __init__(self, inputs, class_counts, layers=(10, 10, 3), channels=128, w_max=3, dropout=0.5):
        super().__init__()
        first, later, refinements = layers
        bounds = w_max if isinstance(w_max, list) else [w_max] * (first + later * refinements)
        self.class_counts, classes = list(class_counts), sum(class_counts)
        self.PG = Generator(inputs, channels, classes, bounds[:first], dropout)
        self.Rs = nn.ModuleList(
            Refinement(channels, classes, bounds[first + s * later :][:later], dropout) for s in range(refinements)
        )

    def forward(self, x):
        """(batch, inputs, T) to (stages, batch, classes, T)."""
        logits = [self.PG(x)]
        for refine in self.Rs:
            logits.append(refine(torch.cat([p.softmax(1) for p in logits[-1].split(self.class_counts, 1)], 1)))
        return torch.stack(logits)


def plain_loss(logits, targets, smoothing=1.0):
    """`targets` is (batch, T), and -1 on padding and unlabelled frames."""
    pairs = ((targets[:, 1:] >= 0) & (targets[:, :-1] >= 0))[:, None]
    total = 0
    for stage in logits:
        log_p = F.log_softmax(stage, 1)
        change = F.mse_loss(log_p[..., 1:], log_p[..., :-1].detach(), reduction="none").clamp(max=16)
        total = total + F.cross_entropy(stage, targets, ignore_index=-1)
        total = total + smoothing * (change * pairs).sum() / (pairs.sum() * stage.shape[1])
    return total
