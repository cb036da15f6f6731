"""Readers for KEEL and ARFF files, the KEEL collection, and folders of images."""

from ._dataset import Dataset
from ._images import read_images
from ._keel import load_keel, read_keel

__all__ = ["Dataset", "load_keel", "read_images", "read_keel"]
