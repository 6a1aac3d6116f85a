"""Cases that need more than a GPU say so."""

import sys
from types import SimpleNamespace

import pytest


def test_a_prioritized_buffer_on_a_gpu_needs_cuda_segment_trees(suite, monkeypatch):
    torch, torchrl = pytest.importorskip("torch"), pytest.importorskip("torchrl")
    buffers, extension = suite("rl.buffers"), SimpleNamespace()
    pytest.importorskip("torchrl.data")  # with the real extension, or without any
    monkeypatch.setitem(sys.modules, "torchrl._torchrl", extension)
    monkeypatch.setattr(torchrl, "_torchrl", extension, raising=False)
    with pytest.raises(pytest.skip.Exception, match="FORCE_CUDA=1"):
        buffers.TorchRLBuffer(300, "prioritized", "tensor", torch.device("cuda"))
    try:
        buffers.skip_without_segment_trees(torch.device("cpu"))
        extension.CudaSumSegmentTreeFp32 = object
        buffers.skip_without_segment_trees(torch.device("cuda"))
    except pytest.skip.Exception as skip:
        pytest.fail(f"skipped although it can run: {skip}")
