"""Where points are: neighbours, voxels and the ground."""
