"""Similarity between boxes."""

from .iou import bbox_iou, bbox_match

__all__ = ["bbox_iou", "bbox_match"]
