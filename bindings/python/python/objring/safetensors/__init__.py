"""Loads safetensors models from objects into torch or numpy, and saves them. The names follow the safetensors package.

>>> import numpy
>>> written = save_file({"weight": numpy.eye(4, dtype="float32")}, "s3://test/model.safetensors", client=client)
>>> with safe_open("s3://test/model.safetensors", "numpy", client=client) as model:
...     model.get_slice("weight")[1, :2].tolist()
[0.0, 1.0]
"""

from objring.safetensors._load import TensorSlice, load_file, safe_open
from objring.safetensors._save import save_file

__all__ = ["TensorSlice", "load_file", "safe_open", "save_file"]
