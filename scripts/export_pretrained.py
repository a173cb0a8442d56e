"""Export pretrained ImageNet classifiers from Hugging Face to ONNX.

    python scripts/export_pretrained.py FOLDER [resnet18] [resnet50] [vit]

Needs torch, transformers and onnx. ResNet-18 is rebuilt here from timm's weights, so that
torchvision is not needed.
"""

import sys
from collections.abc import Callable
from pathlib import Path

from huggingface_hub import hf_hub_download
from networks import Block, export
from safetensors.torch import load_file
from torch import Tensor, nn


class ResNet18(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.relu = nn.ReLU()
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        self.layer1 = nn.Sequential(Block(64, 64, 1), Block(64, 64, 1))
        self.layer2 = nn.Sequential(Block(64, 128, 2), Block(128, 128, 1))
        self.layer3 = nn.Sequential(Block(128, 256, 2), Block(256, 256, 1))
        self.layer4 = nn.Sequential(Block(256, 512, 2), Block(512, 512, 1))
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.fc = nn.Linear(512, 1000)

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.pool(x).flatten(1))


class Logits(nn.Module):
    """A transformers classifier as a plain function from pixels to logits."""

    def __init__(self, name: str) -> None:
        from transformers import AutoModelForImageClassification

        super().__init__()
        self.model = AutoModelForImageClassification.from_pretrained(name)

    def forward(self, x: Tensor) -> Tensor:
        return self.model(pixel_values=x).logits


def resnet18() -> nn.Module:
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    network = ResNet18()
    network.load_state_dict({k.replace("downsample", "shortcut"): v for k, v in weights.items()})
    return network.eval()


PRETRAINED: dict[str, Callable[[], nn.Module]] = {
    "resnet18": resnet18,
    "resnet50": lambda: Logits("microsoft/resnet-50").eval(),
    "vit": lambda: Logits("google/vit-base-patch16-224").eval(),
}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or PRETRAINED:
        export(PRETRAINED[name](), folder / f"{name}.onnx", (3, 224, 224))
