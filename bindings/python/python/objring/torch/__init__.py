"""Datasets and distributed checkpoints for PyTorch.

```python
dataset = objring.torch.MapDataset.from_prefix("s3://bucket/train", transform=decode)
loader = torch.utils.data.DataLoader(dataset, batch_size=64, shuffle=True, num_workers=4)

torch.distributed.checkpoint.save(state, storage_writer=objring.torch.CheckpointWriter("s3://bucket/step-100"))
```
"""

from typing import TYPE_CHECKING, Any

from objring.torch._datasets import IterableDataset, MapDataset

if TYPE_CHECKING:
    from objring.torch._checkpoints import CheckpointReader, CheckpointWriter

__all__ = ["CheckpointReader", "CheckpointWriter", "IterableDataset", "MapDataset"]


def __getattr__(name: str) -> Any:
    # Torch's checkpoint package is slow to import, and each spawned worker of a DataLoader would pay for it.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from objring.torch import _checkpoints

    return getattr(_checkpoints, name)
