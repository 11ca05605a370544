import pytest
from paddleclas.ppcls.arch import backbone

from tests.models.compare import check_accelerated


@pytest.mark.parametrize("name", ["PPLCNet_x1_0", "MobileNetV3_large_x1_0", "ConvNeXt_tiny"])
def test_backbone(name):
    check_accelerated(getattr(backbone, name)(pretrained=False), [2, 3, 64, 96])
