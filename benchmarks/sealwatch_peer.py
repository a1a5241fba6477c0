"""sealwatch, without torchvision: only its networks use that, and it suits few torch builds."""

import sys
from unittest import mock

for name in ("torchvision", "torchvision.transforms"):
    sys.modules.setdefault(name, mock.MagicMock())

import sealwatch  # noqa: E402

__all__ = ["sealwatch"]
