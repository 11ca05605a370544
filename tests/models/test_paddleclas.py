import pytest
from paddleclas.ppcls.arch import backbone

from tests.models import survey
from tests.models.compare import check_accelerated


@pytest.mark.parametrize("name", ["PPLCNet_x1_0", "MobileNetV3_large_x1_0", "ConvNeXt_tiny"])
def test_backbone(name):
    check_accelerated(getattr(backbone, name)(pretrained=False), [2, 3, 64, 96])


@pytest.mark.parametrize(
    "name",
    [
        "MobileNetV3_small_x1_0",
        "EfficientNetB0",
        "ShuffleNetV2_x1_0",
        "ConvNeXt_tiny",
        "PPHGNetV2_B0",
        "DeiT_tiny_patch16_224",
    ],
)
def test_optimised_backbone(name, tmp_path):
    difference, report = survey.compare(name, tmp_path)
    assert difference < 1e-4 and (report.regions, report.left) == (1, [])
