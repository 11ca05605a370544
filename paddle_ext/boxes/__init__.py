"""Similarity between boxes, and non-maximum suppression."""

from .iou import bbox_iou, bbox_match
from .suppression import nms

__all__ = ["bbox_iou", "bbox_match", "nms"]
