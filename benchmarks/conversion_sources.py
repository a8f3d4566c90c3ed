"""Fine-tune, cheaply, the models that conversion.py converts, and save each as its users would.

Run as a script, by a Python that has Ultralytics, it trains and exports that one.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

PHOTOS_A_CLASS = 40
UNET_SIZE = (192, 96)
YOLO_SIDE = 128


def fit(network, inputs, targets, epochs, rate, weights=None, size=16):
    batches = [batch for _ in range(epochs) for batch in torch.randperm(len(inputs)).split(size)]
    optimiser = torch.optim.AdamW(network.parameters(), rate)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, len(batches))
    for batch in batches:
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(inputs[batch]), targets[batch], weights).backward()
        optimiser.step()
        schedule.step()


def tensors(photos, preprocessing):
    """The photos as a batch, every other one in other weather."""
    from leafwatch.photos import Photo
    from leafwatch.pipeline.tflite import fit, normalise
    from leafwatch_converter.weather import weather

    rng = np.random.default_rng(0)
    fitted = [fit(Photo(photo.path).pixels(), preprocessing) for photo in photos]
    fitted[::2] = [weather(pixels, rng, 0.5) for pixels in fitted[::2]]
    return torch.from_numpy(normalise(np.stack(fitted), preprocessing)).permute(0, 3, 1, 2)


def mango(data, preprocessing):
    from leafwatch_converter.folders import labels_of, read_folder

    photos = read_folder(data / "mango/train")
    labels = labels_of(photos)
    chosen = [p for name in labels for p in [p for p in photos if p.label == name][:PHOTOS_A_CLASS]]
    return tensors(chosen, preprocessing), torch.tensor([labels.index(p.label) for p in chosen])


class Tail(nn.Module):
    """A timm classifier from its last block on."""

    def __init__(self, network):
        super().__init__()
        self.network = network
        self.block = network.layer4[-1] if hasattr(network, "layer4") else network.blocks[-1]

    def forward(self, values):
        values = self.block(values)
        if hasattr(self.network, "bn2"):
            values = self.network.bn2(self.network.conv_head(values))
        return self.network.forward_head(values)


def timm_classifier(name, data):
    """ImageNet weights, with the last block and the head trained on mango leaves."""
    import timm

    from leafwatch.bundle.manifest import Preprocessing

    network = timm.create_model(name, pretrained=True, num_classes=8).eval()
    mean, deviation = (tuple(255 * v for v in network.pretrained_cfg[k]) for k in ("mean", "std"))
    inputs, targets = mango(
        data, Preprocessing(width=224, height=224, mean=mean, deviation=deviation)
    )
    tail, frozen = Tail(network), []
    hook = tail.block.register_forward_pre_hook(lambda _, given: frozen.append(given[0].clone()))
    with hook, torch.no_grad():
        for batch in inputs.split(8):
            network(batch)
    fit(tail, torch.cat(frozen), targets, epochs=4, rate=1e-3)
    return network


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList([self.block(3, 8), self.block(8, 16), self.block(16, 32)])
        self.widen = nn.ConvTranspose2d(32, 16, 2, stride=2)
        self.up = nn.ModuleList([self.block(32, 16), self.block(24, 8)])
        self.classes = nn.Conv2d(8, 3, 1)

    @staticmethod
    def block(before, after):
        return nn.Sequential(
            *(nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU()),
            *(nn.Conv2d(after, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU()),
        )

    def forward(self, pictures):
        full = self.down[0](pictures)
        half = self.down[1](nn.functional.max_pool2d(full, 2))
        quarter = self.down[2](nn.functional.max_pool2d(half, 2))
        half = self.up[0](torch.cat([half, self.widen(quarter)], 1))
        widened = nn.functional.interpolate(half, scale_factor=2, mode="bilinear")
        return self.classes(self.up[1](torch.cat([full, widened], 1)))


def unet(data):
    """Trained from scratch on coffee leaves' masks."""
    from PIL import Image

    from leafwatch.bundle.manifest import Preprocessing
    from leafwatch_converter.folders import read_folder

    photos = read_folder(data / "lesions-coffee/train")[:240]
    width, height = UNET_SIZE
    inputs = tensors(photos, Preprocessing(width=width, height=height, deviation=(255,) * 3))
    masks = [Image.open(photo.mask).resize(UNET_SIZE, Image.Resampling.NEAREST) for photo in photos]
    network = UNet().to(memory_format=torch.channels_last)
    targets = torch.from_numpy(np.stack(masks)).long()
    fit(network, inputs, targets, epochs=5, rate=1e-2, weights=torch.tensor([1.0, 1, 5]), size=4)
    return network.eval()


def yolo(data, file, python):
    """YOLO11n-cls, trained from scratch and exported by Ultralytics, in its own process."""
    from leafwatch.bundle.manifest import Preprocessing

    square = Preprocessing(width=YOLO_SIDE, height=YOLO_SIDE, crop=1, deviation=(255,) * 3)
    labels = sorted(folder.name for folder in (data / "mango/train").iterdir())
    torch.save((*mango(data, square), labels), file.with_suffix(".photos"))
    offline = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": str(file.parent)}
    subprocess.run([python, __file__, file], check=True, env=os.environ | offline, stdout=2)


def train_yolo(file):
    from ultralytics import YOLO, settings
    from ultralytics.nn.tasks import ClassificationModel

    settings.update(sync=False)
    torch.manual_seed(0)
    inputs, targets, labels = torch.load(file.with_suffix(".photos"))
    model = YOLO("yolo11n-cls.yaml")
    network = ClassificationModel("yolo11n-cls.yaml", nc=len(labels), verbose=False)
    network.names, network.args = dict(enumerate(labels)), model.model.args
    fit(network.train(), inputs, targets, epochs=8, rate=2e-3)
    model.model = network.eval()
    model.save(file.with_suffix(".pt"))
    YOLO(file.with_suffix(".pt")).export(format="onnx", imgsz=YOLO_SIDE, simplify=False)


def make(file, data, ultralytics_python):
    """Train the model that the file is named for, and save it in the format of its suffix."""
    from safetensors.torch import save_file

    torch.manual_seed(0)
    if file.stem == "yolo11n-cls":
        return yolo(data, file, ultralytics_python)
    network = unet(data) if file.stem == "unet" else timm_classifier(file.stem, data)
    example = (torch.zeros(1, 3, *(UNET_SIZE[::-1] if file.stem == "unet" else (224, 224))),)
    if file.suffix == ".pt2":
        return torch.export.save(torch.export.export(network, example), file)
    if file.suffix == ".onnx":
        batch = {"input_names": ["photo"], "dynamic_axes": {"photo": {0: "batch"}}}
        return torch.onnx.export(network, example, file, dynamo=False, **batch)
    return save_file(network.state_dict(), file)


if __name__ == "__main__":
    train_yolo(Path(sys.argv[1]))
