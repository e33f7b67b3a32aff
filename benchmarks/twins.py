"""The built-in encoders under one head, in PyTorch."""

from torch import nn

BINS = 40


class AdapterTwin(nn.Module):
    """It saves itself the choice of a span."""

    def __init__(self, width, units):
        super().__init__()
        self.relevance = nn.Linear(width, 1)
        self.changes = nn.Sequential(
            nn.Linear(width, units), nn.SiLU(), nn.Linear(units, 2 * width)
        )

    def forward(self, frames):
        rows = nn.functional.layer_norm(frames, frames.shape[2:])
        weights = self.relevance(rows).sigmoid().transpose(1, 2)
        summary = weights / (weights.sum(2, keepdim=True) + 5) @ rows
        scales, shifts = self.changes(summary).chunk(2, dim=2)
        return frames * (1 + scales) + shifts


class ConvTwin(nn.Module):
    """It saves itself the masking of padding."""

    def __init__(self, config, classes):
        super().__init__()
        width, channels, size = config.num_units, config.input_channels, config.kernel_size
        self.planes = nn.Sequential(
            *(nn.Conv2d(1, channels, 5, (3, 2), 2), nn.ReLU()),
            *(nn.Conv2d(channels, channels, 3, (1, 2), 1), nn.ReLU()),
        )
        for _ in range(config.input_layers - 2):
            self.planes.extend([nn.Conv2d(channels, channels, 3, 1, 1), nn.ReLU()])
        self.adapters = nn.ModuleList(
            nn.Identity() if number % 2 else AdapterTwin(width, config.speaker_units)
            for number in range(config.num_layers)
        )
        self.entry, self.head = nn.Linear(BINS // 4 * channels, width), nn.Linear(width, classes)
        self.mixers, self.blocks = nn.ModuleList(), nn.ModuleList()
        for _ in range(config.num_layers):
            self.mixers.append(
                nn.Conv1d(width, width, size, padding=size // 2, groups=width, bias=False)
            )
            self.blocks.append(
                nn.Sequential(
                    nn.LayerNorm(width, elementwise_affine=False),
                    *(nn.Linear(width, 2 * width), nn.SiLU(), nn.Dropout(config.dropout)),
                    *(nn.Linear(2 * width, width), nn.Dropout(config.dropout)),
                )
            )

    def forward(self, features):
        frames = self.entry(self.planes(features[:, None]).transpose(1, 2).flatten(2))
        for adapter, mixer, block in zip(self.adapters, self.mixers, self.blocks, strict=True):
            frames = adapter(frames)
            frames = frames + block(mixer(frames.transpose(1, 2)).transpose(1, 2))
        return self.head(nn.functional.layer_norm(frames, frames.shape[2:]))


class GruTwin(nn.Module):
    def __init__(self, config, classes):
        super().__init__()
        units, widths = config.num_units, [config.num_units, *[2 * config.num_units] * 2]
        self.convolution, self.dropout = nn.Conv1d(BINS, units, 5, 3, 2), nn.Dropout(config.dropout)
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for width in widths)
        self.grus = nn.ModuleList(nn.GRU(w, units, bidirectional=True) for w in widths)
        self.head = nn.Linear(2 * units, classes)

    def forward(self, features):
        frames = self.convolution(features.transpose(1, 2)).relu().permute(2, 0, 1)
        for norm, gru in zip(self.norms, self.grus, strict=True):
            frames = gru(self.dropout(norm(frames.flatten(0, 1)).view(frames.shape)))[0]
        return self.head(nn.functional.layer_norm(frames, frames.shape[2:])).transpose(0, 1)
