"""The baseline: ARR at the paper's size in plain PyTorch, on random pixels already on the device.

It uses bfloat16 autocast, fused attention and fused Adam, with its frozen matrices in bfloat16.
The encoder has the tensor names of AIM's checkpoints, so that a test can load AIM's reference.
"""

import itertools
import time
from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.in_proj_weight = nn.Parameter(0.02 * torch.randn(3 * width, width))
        self.in_proj_bias = nn.Parameter(torch.zeros(3 * width))
        self.out_proj = nn.Linear(width, width)

    def forward(self, x: Tensor, causal: bool = False) -> Tensor:
        qkv = functional.linear(x, self.in_proj_weight, self.in_proj_bias)
        q, k, v = qkv.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        y = functional.scaled_dot_product_attention(q, k, v, is_causal=causal)
        return self.out_proj(y.transpose(1, 2).flatten(2))


class QuickGELU(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(1.702 * x)


def mlp(width: int, hidden: int, activation: nn.Module, first: str, last: str) -> nn.Module:
    layers = {first: nn.Linear(width, hidden), "act": activation, last: nn.Linear(hidden, width)}
    return nn.Sequential(OrderedDict(layers))


class AIMBlock(nn.Module):
    def __init__(self, width: int, heads: int, drop_path: float) -> None:
        super().__init__()
        self.drop_path = drop_path
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = Attention(width, heads)
        self.mlp = mlp(width, 4 * width, QuickGELU(), "c_fc", "c_proj")
        self.T_Adapter, self.S_Adapter, self.MLP_Adapter = (
            mlp(width, width // 4, nn.GELU(), "D_fc1", "D_fc2") for _ in range(3)
        )

    def dropped(self, x: Tensor) -> Tensor:
        return x * functional.dropout(x.new_ones(x.shape[2], 1), self.drop_path, self.training)

    def forward(self, x: Tensor) -> Tensor:
        """`x` is [clips, frames, tokens, width]."""
        k, n, p, _ = x.shape
        y = self.T_Adapter(self.attn(self.ln_1(x).transpose(1, 2).flatten(0, 1)))
        x = x + self.dropped(y.unflatten(0, (k, p)).transpose(1, 2))
        y = self.attn(self.ln_1(x).flatten(0, 1)).unflatten(0, (k, n))
        x = x + y + self.S_Adapter(y)
        y = self.ln_2(x)
        return x + self.mlp(y) + self.dropped(0.5 * self.MLP_Adapter(y))


class AIM(nn.Module):
    def __init__(self, width: int = 768, depth: int = 12, heads: int = 12, size: int = 224) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, width, 16, 16, bias=False)
        self.class_embedding = nn.Parameter(0.02 * torch.randn(width))
        self.positional_embedding = nn.Parameter(0.02 * torch.randn(1 + (size // 16) ** 2, width))
        self.temporal_embedding = nn.Parameter(torch.zeros(1, 4, width))
        self.ln_pre, self.ln_post = nn.LayerNorm(width), nn.LayerNorm(width)
        blocks = (AIMBlock(width, heads, 0.2 * i / (depth - 1)) for i in range(depth))
        self.transformer = nn.ModuleDict({"resblocks": nn.Sequential(*blocks)})
        for name, weight in self.named_parameters():
            weight.requires_grad = any(x in name for x in ("Adapter", "temporal", "ln_post"))

    def forward(self, clips: Tensor) -> Tensor:
        """`clips` is normalised, and [clips, frames, height, width, 3]."""
        x = self.conv1(clips.flatten(0, 1).permute(0, 3, 1, 2)).flatten(2).transpose(1, 2)
        x = torch.cat([self.class_embedding.expand(len(x), 1, -1), x], 1)
        x = (x + self.positional_embedding).unflatten(0, clips.shape[:2])
        x = self.ln_pre(x + self.temporal_embedding[:, :, None])
        return self.ln_post(self.transformer["resblocks"](x)[:, :, 0]).mean(1)


class DecoderBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ln_1, self.ln_2, self.drop = nn.LayerNorm(768), nn.LayerNorm(768), nn.Dropout(0.1)
        self.attn = Attention(768, 12)
        self.mlp = mlp(768, 3072, nn.GELU("tanh"), "c_fc", "c_proj")

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.drop(self.attn(self.ln_1(x), causal=True))
        return x + self.drop(self.mlp(self.ln_2(x)))


class ARR(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.encoder = AIM()
        self.positions = nn.Parameter(0.02 * torch.randn(1024, 768))
        blocks = (DecoderBlock() for _ in range(12))
        self.decoder = nn.Sequential(nn.Dropout(0.1), *blocks, nn.LayerNorm(768))
        self.recognition, self.prediction = nn.Linear(768, classes), nn.Linear(768, classes)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """`pixels` is uint8, and [windows, clips, frames, height, width, 3]."""
        clips = (pixels.flatten(0, 1) / 255 - 0.45) / 0.27
        z = self.encoder(clips).unflatten(0, pixels.shape[:2])
        return self.recognition(z), self.prediction(self.decoder(z + self.positions[: z.shape[1]]))


def seconds_a_step(
    trains: bool, compiled: bool, batch: int, at_once: int, steps: int, classes: int
) -> list[float]:
    """Times steps after the first. One trains on `batch` windows, or scores `at_once` thrice."""
    model = ARR(classes).to(DEVICE).train(trains)
    for name, weight in model.named_parameters():
        is_frozen = not (trains and weight.requires_grad)
        if is_frozen and "ln_" not in name and (weight.ndim > 1 or "proj" in name or "fc" in name):
            weight.data = weight.data.bfloat16()
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.Adam(weights, 1e-4, weight_decay=4e-5, fused=True)
    forward = torch.compile(model) if compiled else model
    pixels = torch.randint(256, (at_once, 8, 4, 224, 224, 3), dtype=torch.uint8, device=DEVICE)
    labels = torch.randint(classes, (at_once * 8,), device=DEVICE)

    def train() -> float:
        for _ in range(batch // at_once):
            with torch.autocast(DEVICE, torch.bfloat16):
                loss = sum(
                    functional.cross_entropy(y.flatten(0, 1), labels) for y in forward(pixels)
                )
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    def score() -> float:
        with torch.no_grad(), torch.autocast(DEVICE, torch.bfloat16):
            return sum(forward(pixels)[1][:, -1].softmax(-1) for _ in range(3)).sum().item()

    marks = []
    for _ in range(1 + steps):
        (train if trains else score)()
        marks.append(time.perf_counter())
    return [later - earlier for earlier, later in itertools.pairwise(marks)]


def flop() -> int:
    """The arithmetic of the matrix products in training on one window."""
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        sum(y.sum() for y in ARR(1)(torch.zeros(1, 8, 4, 224, 224, 3))).backward()
    return counter.get_total_flops()


def matrix_rate() -> float:
    """The best of ten large bfloat16 products, in operations a second."""
    size = 16384 if DEVICE == "cuda" else 2048
    matrix, marks = torch.randn(size, size, dtype=torch.bfloat16, device=DEVICE), []
    for _ in range(11):
        (matrix @ matrix)[0, 0].item()
        marks.append(time.perf_counter())
    return 2 * size**3 / min(later - earlier for earlier, later in itertools.pairwise(marks))
