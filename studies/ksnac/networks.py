"""LeNet-1, -4 and -5, and ResNet-18, -34 and -50 at any width. They take pixels in [0, 1]."""

from torch import Tensor, nn

from scripts.networks import Block, lenet5
from studies.ksnac.grid import Member, Recipe

_BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}


def _normalised(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        inner = outputs // 4
        self.branch = nn.Sequential(
            *_normalised(inputs, inner, 1),
            nn.ReLU(),
            *_normalised(inner, inner, 3, stride),
            nn.ReLU(),
            *_normalised(inner, outputs, 1),
        )
        same = stride == 1 and inputs == outputs
        self.shortcut = nn.Sequential(*([] if same else _normalised(inputs, outputs, 1, stride)))
        self.relu = nn.ReLU()

    def forward(self, x: Tensor) -> Tensor:
        return self.relu(self.branch(x) + self.shortcut(x))


def resnet(depth: int, channels: int, classes: int, recipe: Recipe) -> nn.Module:
    block, expansion = (Bottleneck, 4) if depth == 50 else (Block, 1)
    layers = [*_normalised(channels, recipe.width, 3, recipe.stem_stride), nn.ReLU()]
    inputs = recipe.width
    for stage, count in enumerate(_BLOCKS[depth]):
        outputs = recipe.width * expansion * 2**stage
        for index in range(count):
            layers.append(block(inputs, outputs, 2 if stage and not index else 1))
            inputs = outputs
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, classes))


def lenet(depth: int) -> nn.Module:
    if depth == 5:
        return lenet5()
    padding, maps = (0, 12) if depth == 1 else (2, 16)
    features = [nn.Conv2d(1, 4, 5, padding=padding), nn.ReLU(), nn.MaxPool2d(2)]
    features += [nn.Conv2d(4, maps, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()]
    if depth == 1:
        return nn.Sequential(*features, nn.Linear(192, 10))
    return nn.Sequential(*features, nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 10))


def build(member: Member, channels: int, classes: int, recipe: Recipe) -> nn.Module:
    if member.kind == "lenet":
        return lenet(member.depth)
    return resnet(member.depth, channels, classes, recipe)
