"""The `pointnet` and `kpconv` sources. Only these modules import PyTorch."""
