"""Readers for KEEL and ARFF files, the KEEL collection, and folders of images."""

from fastelm.datasets._dataset import Dataset
from fastelm.datasets._images import read_images
from fastelm.datasets._keel import load_keel, read_keel

__all__ = ["Dataset", "load_keel", "read_images", "read_keel"]
